"""A target of real numbers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bnnbench.core.arrays import TINY, Arrays, as_array
from bnnbench.core.errors import UserCodeError, UserError
from bnnbench.core.support import REAL, Stated, Support
from bnnbench.core.usercode import takes
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.bounded import Bounded
from bnnbench.distributions.composite import Chunked
from bnnbench.distributions.conformal import Conformal
from bnnbench.distributions.draws import Draws
from bnnbench.distributions.mixture import Normal
from bnnbench.distributions.probabilities import Probabilities
from bnnbench.distributions.storage import with_cdf
from bnnbench.distributions.warped import Warped
from bnnbench.distributions.warps import Warp
from bnnbench.models.likelihoods import LIKELIHOODS, Gaussian
from bnnbench.targets.base import Target

if TYPE_CHECKING:
    from bnnbench.metrics.metric import Metric

_NOTABLE_MASS = 0.05


def _conformal_scales(predictive: Predictive, kind: str) -> np.ndarray:
    if kind == "plain":
        return np.ones(len(predictive))
    if not np.isfinite(predictive.sd).all():
        raise UserError(
            "conformal = 'scaled' needs a finite SD, which this method lacks. Use plain."
        )
    return np.maximum(predictive.sd, TINY)


@dataclass(frozen=True)
class Numbers(Target):
    """Methods see (y − mean) / sd, after any `warp`. Synthetic data keeps its own units."""

    name: str = "y"
    mean: float = 0.0
    sd: float = 1.0
    support: Support = REAL
    warp: Warp | None = None

    task, noun, verb = "regression", "numbers", "regress on"
    regions, transforms = "intervals", ("log", "asinh")
    has_sigma, likelihoods = True, tuple(LIKELIHOODS)
    conformal_kinds = ("plain", "scaled")
    ranked_by, companions = "mixture_log_likelihood", ("rmse", "mixture_crps")
    coverage, loss = "mixture_coverage_90", "rmse"
    # Samples have no density, and conformal intervals no CRPS either.
    stand_ins = ("mixture_crps", "mixture_interval_score_90", "rmse")

    @property
    def scaling(self) -> tuple[float, float]:
        return self.mean, self.sd

    def with_scaling(self, mean: float, sd: float) -> Self:
        return replace(self, mean=mean, sd=sd)

    def observed(self, y: np.ndarray, support: Stated) -> Self:
        return replace(self, support=Support.of(support, y))

    def warped(self, warp: Warp | None, y: np.ndarray) -> Self:
        """Return the target that standardises these training values after a warp, if any."""
        return replace(self.scaled_to(warp.inward(y) if warp else y), warp=warp)

    def transformed(self, name: str | None, y: np.ndarray) -> Self:
        return self.warped(Warp.named(name, y), y) if name else self

    @property
    def is_transformed(self) -> bool:
        return self.warp is not None

    def unskewed(self, y: np.ndarray) -> Self:
        between = y[~np.logical_or(*self.support.at_bounds(y))]
        return self.warped(Warp.likeliest(between, self.support.low), y)

    def is_far_from_gaussian(self, y: np.ndarray) -> bool:
        """Apply the test of Jarque and Bera (1980), at a level of about 0.001."""
        z = (y - y.mean()) / (y.std() or 1)
        return z.any() and len(z) * (np.mean(z**3) ** 2 / 6 + (np.mean(z**4) - 3) ** 2 / 24) > 14

    def state(self) -> Arrays:
        return super().state() | ({"target_warp": np.array(self.warp, float)} if self.warp else {})

    def restored(self, state: Arrays) -> Self:
        warp = Warp(*state["target_warp"].tolist()) if "target_warp" in state else None
        return replace(super().restored(state), warp=warp)

    @property
    def as_seen(self) -> Self:
        low, high = (
            float(self.encode(np.array(end))) if math.isfinite(end) else end
            for end in self.support[:2]
        )
        step = 0.0 if self.warp else self.support.step / self.sd  # warped counts lie unevenly
        return type(self)(self.name, support=Support(low, high, step))

    def constrained(self, predictive: Predictive) -> Predictive:
        return predictive if self.support == REAL else Bounded(predictive, self.support)

    def may_overcover(self, y: np.ndarray) -> bool:
        commonest = np.unique(y, return_counts=True)[1].max()
        return self.support != REAL and bool(commonest > max(_NOTABLE_MASS * len(y), 1))

    def encode(self, y: np.ndarray) -> np.ndarray:
        y = self.warp.inward(y) if self.warp else y
        return y if self.scaling == (0, 1) else (y - self.mean) / self.sd

    def decode(self, predictive: Predictive) -> Predictive:
        predictive = with_cdf(predictive) if self.warp or self.support != REAL else predictive
        predictive = predictive if self.scaling == (0, 1) else predictive.rescaled(*self.scaling)
        return Warped(predictive, self.warp) if self.warp else predictive

    def decode_scores(self, scores: Arrays) -> Arrays:
        """Rescale each score as its name's ending says. A loss stays as it was minimised."""

        def convert(name: str, value: np.ndarray) -> np.ndarray:
            if name.endswith(("epistemic_sd", "noise_sd", "total_sd", "sigma", "sigma_sd", "rmse")):
                return self.sd * value
            is_density = name.endswith(("log_density", "log_likelihood"))
            return value - math.log(self.sd) if is_density else value

        return {name: convert(name, value) for name, value in scores.items()}

    def shown(self, value: float) -> str:
        return f"{value:g}"

    def described(self, y: np.ndarray) -> str:
        kept = f"; predictions are {self.support.described()}" * (self.support != REAL)
        return f"numbers from {y.min():.6g} to {y.max():.6g}{kept}"

    def as_columns(self, y: np.ndarray) -> np.ndarray:
        return y[:, None]

    def summarised(self, y: np.ndarray) -> Arrays:
        """Return the mean, the variance of that mean, and the variance of the values."""
        return {"moments": np.array([y.mean(), y.var(ddof=1) / len(y), y.var(ddof=1)])}

    def marginal(self, summary: Arrays, rows: int) -> Predictive:
        mean, its_variance, noise = summary["moments"]
        return Draws(np.full((1, rows), mean), its_variance, noise)

    def around(self, functions: np.ndarray, marginals: Predictive) -> Iterator[Predictive]:
        left = np.maximum(marginals.sd**2 - functions.var(axis=0), (0.01 * marginals.sd) ** 2)
        noise = np.sqrt(left) if marginals.noise_sd is None else marginals.noise_sd
        return (Normal(values, noise) for values in functions)

    def joined(self, chunks: Sequence[Predictive]) -> Predictive:
        return chunks[0] if len(chunks) == 1 else Chunked(chunks)

    def default_likelihood(self, sigma: float | None) -> Gaussian:
        return Gaussian(sigma)

    def built_in_metrics(self) -> "dict[str, Metric]":
        from bnnbench.metrics import decisions, regression  # loads SciPy

        return regression.METRICS | decisions.METRICS

    def curve_scores(self, chunks: Sequence[Predictive], y: np.ndarray) -> dict[str, float]:
        squares = (y - np.concatenate([chunk.mean for chunk in chunks])) ** 2
        variance = np.concatenate([chunk.sd for chunk in chunks]) ** 2
        return {
            "rmse": math.sqrt(squares.mean()),
            "log_likelihood": -0.5 * np.mean(squares / variance + np.log(2 * math.pi * variance)),
        }

    def ask_estimator(self, estimator: Any, x: np.ndarray) -> Any:
        last = estimator
        while hasattr(last, "named_steps"):  # a pipeline
            last = last.steps[-1][1]
        if not takes(last.predict, "return_std"):
            return None
        found = estimator.predict(x, return_std=True)
        return Normal(*found) if isinstance(found, tuple) else found

    def checked(self, prediction: Any, rows: int) -> Predictive:
        if not isinstance(prediction, Predictive) or isinstance(prediction, Probabilities):
            raise UserCodeError(
                "predict must return a distribution, such as bnnbench.Normal(mean, sd), not "
                f"{type(prediction).__name__}."
            )
        if isinstance(prediction, Draws) and any((v < 0).any() for v in prediction.parts[1:]):
            raise UserCodeError("the variances of Draws must not be negative.")
        for name in ("mean", "sd"):
            if (shape := as_array(getattr(prediction, name)).shape) != (rows,):
                raise UserCodeError(
                    f"predict was given {rows} rows, so its {name} must have the shape {(rows,)}, "
                    f"but has {shape}."
                )
        return prediction

    def conformal_scores(self, predictive: Predictive, y: np.ndarray, kind: str) -> np.ndarray:
        return np.abs(y - predictive.mean) / _conformal_scales(predictive, kind)

    def conformalised(self, predictive: Predictive, scores: np.ndarray, kind: str) -> Predictive:
        conformal = Conformal(predictive.mean, _conformal_scales(predictive, kind), scores)
        return self.constrained(conformal).with_moments(conformal.mean, conformal.sd)
