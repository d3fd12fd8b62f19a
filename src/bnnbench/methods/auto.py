"""`auto`: one stack for every table, of candidates that size themselves by its rows and inputs.

They do that when they are fitted, since a plan knows a table's size only roughly. docs/auto.md has
the evidence for the recipe.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.specs import Architecture, Evaluation, LayerPrior, Prior, RunSpec, Size
from bnnbench.distributions.base import Predictive
from bnnbench.methods.context import FitContext, setting
from bnnbench.methods.costs import Cost
from bnnbench.methods.gp_ard import ArdGaussianProcess
from bnnbench.methods.mclmc import Microcanonical
from bnnbench.methods.posterior import LikelihoodSetting
from bnnbench.methods.shapes import smoothed
from bnnbench.models.likelihoods import LikelihoodName
from bnnbench.targets import Target


def _auto(target: Target, effort: float = 1.0) -> dict[str, Any]:
    def network(likelihood: str, activation: str, family: str, **more: Any) -> dict[str, Any]:
        params = {"activation": activation, "family": family, "effort": effort}
        noise = {"likelihood": likelihood} | more if likelihood in target.likelihoods else {}
        return {"methods": "auto-network", "params": noise | params}

    candidates = [
        network("student-t", "relu", "gaussian"),  # for outliers and kinks
        network("heteroscedastic", "silu", "gaussian", unskews=False),  # for smooth functions
        network("heteroscedastic", "relu", "hierarchical"),  # for irrelevant inputs
        network("mixture", "silu", "gaussian"),  # for skewed noise, and for several modes
        # The GP is for few rows, and for data without noise. It cannot classify.
        {"methods": "auto-gp" if target.task in SizedGaussianProcess.tasks else "boosting"},
    ]
    return {"stack": candidates, "pseudo_rows": 0.25}


# From the kind of target and a grid's params, an entry as it would be written under `methods`.
RECIPES = {"auto": _auto}

# From so many training rows on: the network, its chains, and the draws that predict.
_TIERS = (
    (0, "2x16", 4, 400),
    (1500, "2x32", 4, 400),
    (5000, "3x32", 2, 200),
    (10**5, "3x32", 2, 100),
)
_MOST_STEPS, _FEWEST_STEPS = 4000, 20
_MORE_STEPS_BELOW, _MOST_SHARE = 750, 2  # rows. Few rows need Metropolis, whose steps are short
# Of the multiplications in one pass of all chains. Past the first, the steps fall as their cube
# root. Past the second they fall in proportion, which holds the time, down to a least share.
_FULL_BUDGET_UP_TO, _GROWING_TIME_UP_TO, _LEAST_SHARE = 1e7, 2.5e8, 0.04
_START_STEPS = (2000, 60_000)  # two for each row, within these
_LINEAR_WITHIN = 2  # SDs; beyond, an input counts by its logarithm
_SMALL_COUNT = 50  # the median, below which a negative binomial is worth a candidate
_Swaps = dict[LikelihoodName, LikelihoodName]
# A Student-t follows the mode of a skewed target, and would get its mean wrong.
_FOR_SKEW: _Swaps = {"student-t": "heteroscedastic"}
_FOR_SMALL_COUNTS: _Swaps = {"student-t": "negative-binomial"}
_FOR_MASSES: _Swaps = {"student-t": "hurdle", "heteroscedastic": "hurdle"}
# Under N(0, 1) weights an output can lie 30 SDs out. Through an exponential, the few draws that
# stray so far would decide the mean and the SD.
_TAME_LAYER = LayerPrior(2.0, per_input=True)
_TAME_PRIOR = Prior(_TAME_LAYER, _TAME_LAYER, _TAME_LAYER)
_NEED_TAMING = ("negative-binomial", "mixture", "hurdle")
_EXACT_GP_ROWS, _SUBSAMPLED_GP_ROWS, _SEARCHED_ROWS = 12_000, 3000, 1000


@dataclass
class SizedNetwork(LikelihoodSetting):
    """`mclmc`, with σ inferred, on inputs and a target that it scales itself.

    Its `likelihood` gives way to another where the target has masses or is a small count.
    """

    activation: Literal["relu", "tanh", "gelu", "silu"] = "relu"
    family: Literal["gaussian", "laplace", "student-t", "hierarchical"] = "gaussian"
    effort: float = setting(1.0, gt=0, le=1000)  # multiplies its steps
    unskews: bool = True  # whether it takes the logarithm of a skewed target

    reads = ()
    tasks = ("regression", "classes")
    engines = Microcanonical.engines
    brief: ClassVar[dict[str, float]] = {"effort": 0.005}

    def _model(self, spec: RunSpec, architecture: Architecture) -> RunSpec:
        prior = None if self.family == "gaussian" else Prior(family=self.family)
        return replace(spec, architecture=architecture, activation=self.activation, prior=prior)

    def _suited(
        self, y: np.ndarray, context: FitContext
    ) -> tuple[Target, np.ndarray, LikelihoodName]:
        """Return the scale, the values and the likelihood that suit these training targets."""
        target, name, (low, _, step) = context.target, self.likelihood, context.target.support
        smooth, values = smoothed(target, y, context.seed)
        unskewed, has_masses = smooth.unskewed(values), bool(target.support.masses(y))
        if not (has_masses or unskewed.is_transformed):
            return target.scaled_to(y), y, name
        if name in _FOR_SMALL_COUNTS and np.median(y - low) < _SMALL_COUNT * step:
            return target.scaled_to(y), y, _FOR_SMALL_COUNTS[name]
        name = (_FOR_MASSES if has_masses else _FOR_SKEW).get(name, name)
        return unskewed if self.unskews else smooth.scaled_to(values), values, name

    def _sized(
        self, spec: RunSpec, rows: int, inputs: int, likelihood: LikelihoodName
    ) -> tuple[Microcanonical, RunSpec]:
        _, name, chains, draws = max(tier for tier in _TIERS if tier[0] <= rows)
        architecture = Architecture.parse(name)
        work = chains * rows * architecture.parameter_count(inputs)
        share = min(1, (_FULL_BUDGET_UP_TO / min(work, _GROWING_TIME_UP_TO)) ** (1 / 3))
        share = max(share * min(1, _GROWING_TIME_UP_TO / work), _LEAST_SHARE)
        share *= np.clip(_MORE_STEPS_BELOW / rows, 1, _MOST_SHARE)
        steps = max(round(self.effort * share * _MOST_STEPS), _FEWEST_STEPS)
        start_steps = round(self.effort * np.clip(2 * rows, *_START_STEPS))
        sampler = Microcanonical(chains, start_steps, steps, steps, likelihood=likelihood)
        return sampler, replace(self._model(spec, architecture), evaluation=Evaluation(draws))

    def cost(self, spec: RunSpec, size: Size) -> Cost:
        sampler, sized = self._sized(spec, size.train_rows, size.inputs, self.likelihood)
        return sampler.cost(sized, size)

    def _inputs(self, x: np.ndarray) -> np.ndarray:
        """Scale the inputs and tame their tails, or one far row would get a wild mean or σ."""
        z = (x - self._own["centres"]) / self._own["spreads"]
        return _LINEAR_WITHIN * np.arcsinh(z / _LINEAR_WITHIN)

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        # An indicator keeps its scale, or a rare category would be an outlier.
        low, high = x.min(axis=0), x.max(axis=0)
        is_indicator = ((x == low) | (x == high)).all(axis=0) & np.isclose(high - low, 1)
        keeps_scale = is_indicator | (low == high)
        self._target, y, likelihood = self._suited(y, context)
        self._sampler, spec = self._sized(context.spec, len(y), x.shape[1], likelihood)
        self._own = {
            "centres": x.mean(axis=0),
            "spreads": np.where(keeps_scale, 1, x.std(axis=0)),
            # Kept, so that a stored run means the same under any later recipe.
            "layers": np.array([spec.architecture.depth, spec.architecture.width]),
            "likelihood_name": np.frombuffer(likelihood.encode(), np.uint8),
        } | self._target.state()
        is_tamed = self._target.is_transformed or likelihood in _NEED_TAMING
        spec = replace(spec, prior=spec.prior or _TAME_PRIOR) if is_tamed else spec
        context = replace(context, spec=spec, seen=self._target.as_seen)
        self._sampler.fit(self._inputs(x), self._target.encode(y), context)

    def restore(self, state: Arrays, context: FitContext) -> None:
        name: Any = bytes(state.get("likelihood_name", b"")).decode() or self.likelihood
        self._own, self._sampler = state, Microcanonical(likelihood=name)
        self._target = context.target.restored(state)
        spec = self._model(context.spec, Architecture(*state["layers"].tolist()))
        self._sampler.restore(state, replace(context, spec=spec))

    def predict(self, x: np.ndarray) -> Predictive:
        return self._target.decode(self._sampler.predict(self._inputs(x)))

    def state(self) -> Arrays:
        return self._sampler.state() | self._own

    def summary(self) -> dict[str, Any]:
        found: Any = self._sampler.summary()
        return self._target.decode_scores(found)


@dataclass
class SizedGaussianProcess:
    """`gp-ard` on all rows while that fits in 1.2 GB. A subsample gains little by being large."""

    reads = ()
    tasks = ("regression",)

    def _sized(self, rows: int) -> ArdGaussianProcess:
        most = _EXACT_GP_ROWS if rows <= _EXACT_GP_ROWS else _SUBSAMPLED_GP_ROWS
        return ArdGaussianProcess("matern32", most, _SEARCHED_ROWS)

    def cost(self, spec: RunSpec, size: Size) -> Cost:
        return self._sized(size.train_rows).cost(spec, size)

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        self._process = self._sized(len(y))
        self._process.fit(x, y, context)

    def restore(self, state: Arrays, context: FitContext) -> None:
        self._process = self._sized(len(state["y"]))
        self._process.restore(state, context)

    def predict(self, x: np.ndarray) -> Predictive:
        return self._process.predict(x)

    def state(self) -> Arrays:
        return self._process.state()

    def summary(self) -> dict[str, float]:
        """Leave out a σ at its bound, which needs no notice since the stack's weights judge it."""
        return {n: v for n, v in self._process.summary().items() if n != "sigma_at_bound"}
