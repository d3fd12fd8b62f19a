"""Mixtures of Gaussian or Student-t components, and the single ones."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from bnnbench.core.arrays import TINY, Arrays, as_array, log_sum_exp
from bnnbench.core.errors import UserCodeError
from bnnbench.core.support import Support
from bnnbench.distributions.atoms import Atoms, normal_lattice
from bnnbench.distributions.base import BLOCK_ROWS, Predictive, checked
from bnnbench.distributions.composite import blended_moments
from bnnbench.distributions.warps import Warp

if TYPE_CHECKING:
    from bnnbench.distributions.kernels import Packed

MOST_EXACT_NUMBERS = 2**16  # components × rows of a split that is stored in full
_MOST_STORED = 64, 2**19  # components, and components × rows: beyond both, quantiles are stored
_MOST_PAIRED = 32  # components, beyond which a sum over pairs is slower than an integral
_NODES = np.linspace(-9, 9, 181)  # of that integral, before sinh spreads them into the tails
_EVEN_FROM = 0.2  # of the mixture's spread: the least scale of a component that they resolve
_MOST_ROWS_UNCOMPILED = 256  # of few components. Up to there, loading Numba would not pay
_DRAWN_COMPONENTS = 10
_SPIKE_SCALE, _SPIKE_DISTANCE = 0.02, 8


def spike_beyond(bound: float, side: int) -> tuple[float, float]:
    """Return the mean and scale of a component that the support turns into a mass at a bound.

    `side` is −1 for a lower bound and 1 for an upper one. The target has an SD near 1.
    """
    return bound + side * _SPIKE_DISTANCE * _SPIKE_SCALE, _SPIKE_SCALE


def mean_distance(z: np.ndarray) -> np.ndarray:
    """Return E|Z − z| for a standard normal Z."""
    from scipy.special import ndtr

    return z * (2 * ndtr(z) - 1) + 2 * np.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)


def _fitting(name: str, array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise UserCodeError(
            f"{name} has the shape {array.shape}, which does not fit the mean's, {shape}."
        ) from None


class Mixture(Predictive):
    """Weighted Gaussian components, or Student-t ones with `df` degrees of freedom.

    `means` is (components, rows), and `scales` and `df` broadcast to it. `weights` is
    (components,) or (components, rows), need not sum to 1, and is equal by default.
    """

    def __init__(
        self,
        means: ArrayLike,
        scales: ArrayLike,
        weights: ArrayLike | None = None,
        df: ArrayLike | None = None,
    ) -> None:
        self.means = checked("the mean", means)
        if self.means.ndim != 2:
            raise UserCodeError(f"the means must be (components, rows), not {self.means.shape}.")
        shape = self.means.shape
        self.scales = np.maximum(_fitting("the SD", checked("the SD", scales, 0), shape), TINY)
        given = checked("the weights", np.ones(shape[0]) if weights is None else weights, 0)
        given = _fitting("the weights", given[:, None] if given.ndim == 1 else given, shape)
        if not given.sum(axis=0).all():
            raise UserCodeError("the weights of a row must not all be 0.")
        self.weights = given / given.sum(axis=0)
        self.df = None if df is None else _fitting("df", as_array(df).astype(float), shape)
        if self.df is not None and not (self.df > 1).all():
            raise UserCodeError("df must be above 1, or there is no mean.")

    @staticmethod
    def _unchecked(*arrays: Any) -> "Mixture":
        """Make one of arrays that other mixtures have checked, which saves half of the work."""
        made = object.__new__(Mixture)
        made.means, made.scales, made.weights, made.df = arrays
        return made

    @cached_property
    def mean(self) -> np.ndarray:  # type: ignore[override]
        return np.einsum("kr,kr->r", self.weights, self.means)

    @cached_property
    def sd(self) -> np.ndarray:  # type: ignore[override]
        """The SD, which is infinite where a component has 2 degrees of freedom or fewer."""
        variances = self.scales**2
        if self.df is not None:
            with np.errstate(divide="ignore"):
                variances = variances / np.maximum(1 - 2 / self.df, 0)
            variances = np.where(self.weights > 0, variances, 0)
        return np.sqrt(
            np.einsum("kr,kr->r", self.weights, variances + (self.means - self.mean) ** 2)
        )

    def _in_blocks(self) -> Iterator[tuple[slice, "Mixture"]]:
        """Yield a few rows at a time, for a calculation that holds many arrays like `means`."""
        for rows in (slice(start, start + BLOCK_ROWS) for start in range(0, len(self), BLOCK_ROWS)):
            means, scales, weights = (v[:, rows] for v in (self.means, self.scales, self.weights))
            yield (
                rows,
                Mixture(means, scales, weights, None if self.df is None else self.df[:, rows]),
            )

    def _standard_cdf(self, z: np.ndarray) -> np.ndarray:
        """Return each component's distribution function, at `z` scales from its mean."""
        from scipy import special

        found = special.ndtr(z)
        if self.df is not None:  # Student's is far slower, and a stack has both kinds
            special.stdtr(self.df, z, out=found, where=np.isfinite(self.df))
        return found

    @cached_property
    def _distinct_df(self) -> np.ndarray | None:
        """The degrees of freedom, as one column if every row has the same."""
        df = self.df
        return df[:, :1] if df is not None and (df == df[:, :1]).all() else df

    def _standard_log_density(self, z: np.ndarray) -> np.ndarray:
        """Return each component's log density at `z`, for a scale of 1."""
        gaussian = -0.5 * (z * z + math.log(2 * math.pi))
        if (df := self._distinct_df) is None:
            return gaussian
        from scipy import special

        with np.errstate(invalid="ignore"):
            peak = np.log(special.poch(df / 2, 0.5)) - 0.5 * np.log(math.pi * df)
            student = peak - (df + 1) / 2 * np.log1p(z * z / df)
        return np.where(np.isfinite(df), student, gaussian)

    def _standardised(self, y: ArrayLike) -> np.ndarray:
        """Return how many scales `y` lies above each component's mean."""
        return (np.asarray(y) - self.means) / self.scales

    def log_density(self, y: ArrayLike) -> np.ndarray:
        if self._knows("log_density", y):
            return self.known["log_density"]
        with np.errstate(divide="ignore"):
            factors = np.log(self.weights) - np.log(self.scales)
        return log_sum_exp(self._standard_log_density(self._standardised(y)) + factors)

    def cdf(self, y: ArrayLike) -> np.ndarray:
        if self._knows("cdf", y):
            return self.known["cdf"]
        return (self.weights * self._standard_cdf(self._standardised(y))).sum(axis=0)

    def _component_quantiles(self, p: Any, df: np.ndarray | None) -> np.ndarray:
        from scipy import special

        return special.ndtri(p) if df is None else special.stdtrit(df, p)

    def quantile(self, p: ArrayLike) -> np.ndarray:
        if len(self.means) == 1:
            own = self._component_quantiles(np.asarray(p, float)[..., None], self._distinct_df)
            return (self.means + self.scales * own).reshape(*np.shape(p), len(self))
        if len(self) > BLOCK_ROWS:
            return np.concatenate([block.quantile(p) for _, block in self._in_blocks()], axis=-1)
        return self._solved(p)

    @cached_property
    def _packed(self) -> "Packed":
        from bnnbench.distributions.kernels import Packed  # loads Numba

        return Packed.of(self.means, self.scales, self.weights)

    def cdf_and_density(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.df is None and len(self.means) > _MOST_PAIRED:
            return self._packed.cdf_and_density(y)
        found = np.zeros((2, *y.shape))
        for level in np.flatnonzero(~np.isnan(y).all(axis=1)):
            z = self._standardised(y[level])
            each = self._standard_cdf(z), np.exp(self._standard_log_density(z)) / self.scales
            found[:, level] = [(self.weights * values).sum(axis=0) for values in each]
        return found[0], found[1]

    def moments_on(self, support: Support, warp: Warp | None = None) -> np.ndarray:
        is_large = len(self.means) > _MOST_PAIRED or len(self) > _MOST_ROWS_UNCOMPILED
        if self.df is None and is_large and (not warp or warp.is_log):
            return self._packed.moments_on(support, warp)
        return super().moments_on(support, warp)

    def _student_nodes(self, df: np.ndarray) -> np.ndarray:
        """Move each component's normal atoms to the same levels of its Student-t."""
        from scipy import special

        z = normal_lattice(len(df))[0]
        df = df.T[..., None]
        nodes = np.broadcast_to(np.abs(z), (len(df), *z.shape)).copy()
        special.stdtrit(df, special.ndtr(-np.abs(z)), out=nodes, where=np.isfinite(df))
        return np.copysign(nodes, z)

    @cached_property
    def _shared_nodes(self) -> np.ndarray | None:
        """The standard atoms of each component, unless they differ from row to row."""
        if (df := self._distinct_df) is None:
            return normal_lattice(len(self.means))[0]
        return self._student_nodes(df) if df.shape[1] == 1 else None

    def atoms(self, rows: slice) -> Atoms:
        if (nodes := self._shared_nodes) is None:
            nodes = self._student_nodes(cast(np.ndarray, self.df)[:, rows])
        means, scales, weights = (
            each[:, rows].T[..., None] for each in (self.means, self.scales, self.weights)
        )
        values, masses = means + scales * nodes, weights * normal_lattice(len(self.means))[1]
        return values.reshape(len(means), -1), masses.reshape(len(means), -1)

    def sample(self, n: int, seed: int = 0) -> np.ndarray:
        which, p = np.random.default_rng(seed).random((2, n, len(self)))
        below = sum(
            (which > edge for edge in self.weights.cumsum(axis=0)[:-1]), np.zeros_like(p, int)
        )
        chosen = (below, np.arange(len(self)))
        df = None if self.df is None else self.df[chosen]
        return self.means[chosen] + self.scales[chosen] * self._component_quantiles(p, df)

    def _half_spread(self) -> np.ndarray:
        """Return ½ E|X − X′|: in closed form for a few Gaussians, and else as ∫ F (1 − F).

        It is NaN for a row whose components are too uneven for that integral.
        """
        means, scales, weights = self.means, self.scales, self.weights
        if self.df is None and len(means) <= _MOST_PAIRED:
            total = (weights**2 * scales).sum(axis=0) / math.sqrt(math.pi)
            for k in range(1, len(means)):
                sd = np.hypot(scales[:k], scales[k])
                distances = sd * mean_distance((means[:k] - means[k]) / sd)
                total += weights[k] * (weights[:k] * distances).sum(axis=0)
            return total
        unit = (weights * np.hypot(scales, means - self.mean)).sum(axis=0)
        is_even = (weights * (scales < _EVEN_FROM * unit)).sum(axis=0) < 1e-3
        if not is_even.any():
            return np.full(len(self), np.nan)
        below = np.array([self.cdf(self.mean + unit * math.sinh(t)) for t in _NODES])
        integral = unit * (np.cosh(_NODES) @ (below * (1 - below))) * (_NODES[1] - _NODES[0])
        return np.where(is_even, integral, np.nan)

    def crps(self, y: np.ndarray) -> np.ndarray:
        if len(self) > BLOCK_ROWS:
            return np.concatenate([block.crps(y[rows]) for rows, block in self._in_blocks()])
        z, df = self._standardised(y), np.inf if self.df is None else self.df
        tails = np.exp(self._standard_log_density(z)) * (1 + z * z / df) / (1 - 1 / df)
        distances = self.scales * (z * (2 * self._standard_cdf(z) - 1) + 2 * tails)
        found = (self.weights * distances).sum(axis=0) - self._half_spread()
        return (
            np.where(np.isnan(found), self.crps_of_atoms(y), found)
            if np.isnan(found).any()
            else found
        )

    def rescaled(self, shift: float, scale: float) -> Predictive:
        moved = self._unchecked(
            shift + scale * self.means, scale * self.scales, self.weights, self.df
        )
        parts = [scale * part for part in self.sd_parts]
        return moved.with_moments(shift + scale * self.mean, scale * self.sd, parts)

    def blended(self, parts: Sequence[Predictive], weights: np.ndarray) -> Predictive | None:
        if any(type(part).blended is not Mixture.blended for part in parts):
            return None
        mixtures = cast(Sequence[Mixture], parts)
        dfs = [np.broadcast_to(np.inf if m.df is None else m.df, m.means.shape) for m in mixtures]
        return self._unchecked(
            np.concatenate([m.means for m in mixtures], dtype=float),
            np.concatenate([m.scales for m in mixtures], dtype=float).clip(TINY),
            np.concatenate([w * m.weights for w, m in zip(weights, mixtures, strict=True)]),
            np.concatenate(dfs) if any(m.df is not None for m in mixtures) else None,
        ).with_moments(*blended_moments(parts, weights))

    def form(self, total_rows: int) -> Arrays:
        if len(self.means) > _MOST_STORED[0] and len(self.means) * total_rows > _MOST_STORED[1]:
            return self.form_of_atoms()
        form = {"offsets": self.means - self.mean, "scales": self.scales, "weights": self.weights}
        if len(self.means) > 1 and len(self.means) * total_rows > MOST_EXACT_NUMBERS:
            form |= {name: form[name].astype(np.float32) for name in ("offsets", "scales")}
        return form if self.df is None else form | {"df": self.df}

    @staticmethod
    def from_form(mean: np.ndarray, form: Arrays) -> "Mixture":
        return Mixture(mean + form["offsets"], form["scales"], form["weights"], form.get("df"))

    def for_drawing(self, x: np.ndarray) -> Arrays:
        stride = math.ceil(len(self.means) / _DRAWN_COMPONENTS)
        return {"x": x, "components": self.means[::stride].T}


def _one_component(mean: ArrayLike, scale: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    means = as_array(mean)
    if means.ndim != 1:  # a column would broadcast against the targets, and give wrong scores
        raise UserCodeError(f"the mean must have the shape (rows,), but has {means.shape}.")
    return means[None], _fitting("the SD", as_array(scale), means.shape)


class StudentT(Mixture):
    """One Student-t distribution for each row. `scale` and `df` may be single numbers."""

    def __init__(self, mean: ArrayLike, scale: ArrayLike, df: ArrayLike) -> None:
        super().__init__(*_one_component(mean, scale), df=df)


class Normal(Mixture):
    """One Gaussian for each row. `sd` may be a single number.

    `noise_sd` is the part of `sd` that more data would not remove, for a method that knows it.
    """

    def __init__(self, mean: ArrayLike, sd: ArrayLike, noise_sd: ArrayLike | None = None) -> None:
        super().__init__(*_one_component(mean, sd))
        if noise_sd is not None:
            noise = _fitting("noise_sd", checked("noise_sd", noise_sd, 0), self.mean.shape)
            if (noise > self.sd * (1 + 1e-6)).any():
                raise UserCodeError("noise_sd is a part of sd, so it must not be larger.")
            self.noise_sd = noise
            self.epistemic_sd = np.sqrt(np.maximum(self.sd**2 - noise**2, TINY**2))
