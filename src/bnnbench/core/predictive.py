"""Predictive distributions: what a method says about the target of each row.

Arrays have the rows as their last dimension. SciPy is imported only when it is needed, since
training jobs mostly do without.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from bnnbench.core.errors import UndefinedError, UserCodeError

# An SD or a probability of 0 is taken as this, so that its scores are terrible and not NaN.
TINY = float(np.finfo(np.float32).tiny)
_MOST_QUANTILE_STEPS, _QUANTILE_TOLERANCE = 100, 1e-10
BLOCK_ROWS = 8192
_RANK_SLACK = 1e-6  # so that rounding cannot move a rank that is a whole number


def as_array(values: Any) -> np.ndarray:
    """From an array, a list, or a tensor on any device."""
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)


def _checked(name: str, values: ArrayLike, least: float = -math.inf) -> np.ndarray:
    array = as_array(values).astype(float)
    if (is_bad := ~np.isfinite(array) | (array < least)).any():
        allowed = "finite" if least == -math.inf else "finite and not negative"
        raise UserCodeError(
            f"{name} must be {allowed}, but {is_bad.sum():,} of its {array.size:,} values are not, "
            f"such as {array[is_bad][0]:g}.".replace("nan.", "NaN.")
        )
    return array


def _fitting(name: str, array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise UserCodeError(
            f"{name} has the shape {array.shape}, which does not fit the mean's, {shape}."
        ) from None


def log_sum_exp(terms: np.ndarray) -> np.ndarray:
    """Over the first dimension."""
    peak = terms.max(axis=0)
    return peak + np.log(np.exp(terms - peak).sum(axis=0))


class Predictive:
    """A distribution of a number for each row. What one lacks raises `UndefinedError`."""

    mean: np.ndarray
    sd: np.ndarray
    # The two parts of `sd`, where the method tells them apart.
    epistemic_sd: np.ndarray | None = None
    noise_sd: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.mean)

    def _lacks(self, what: str) -> NoReturn:
        raise UndefinedError(f"{type(self).__name__} has no {what}.")

    def log_density(self, y: ArrayLike) -> np.ndarray:
        """At one target for each row."""
        self._lacks("density")

    def cdf(self, y: ArrayLike) -> np.ndarray:
        """The probability of each row's target being at most `y`."""
        self._lacks("distribution function")

    def quantile(self, p: ArrayLike) -> np.ndarray:
        """(rows,) for one probability, and (len(p), rows) for several."""
        self._lacks("quantiles")

    def sample(self, n: int, seed: int = 0) -> np.ndarray:
        """(n, rows), drawn independently for each row."""
        self._lacks("samples")


class Mixture(Predictive):
    """Weighted Gaussian components, or Student-t ones with `df` degrees of freedom.

    `means` is (components, rows), and `scales` and `df` broadcast to it. `weights` is
    (components,) or (components, rows), need not sum to 1, and is equal by default.
    """

    # Where the components are only a summary: targets as `y`, with their exact `log_density` or
    # `cdf`.
    known: Mapping[str, np.ndarray] = MappingProxyType({})

    def __init__(
        self,
        means: ArrayLike,
        scales: ArrayLike,
        weights: ArrayLike | None = None,
        df: ArrayLike | None = None,
    ) -> None:
        self.means = _checked("the mean", means)
        if self.means.ndim != 2:
            raise UserCodeError(f"the means must be (components, rows), not {self.means.shape}.")
        shape = self.means.shape
        self.scales = np.maximum(_fitting("the SD", _checked("the SD", scales, 0), shape), TINY)
        given = _checked("the weights", np.ones(shape[0]) if weights is None else weights, 0)
        given = _fitting("the weights", given[:, None] if given.ndim == 1 else given, shape)
        if not given.sum(axis=0).all():
            raise UserCodeError("the weights of a row must not all be 0.")
        self.weights = given / given.sum(axis=0)
        self.df = None if df is None else _fitting("df", as_array(df).astype(float), shape)
        if self.df is not None and not (self.df > 1).all():
            raise UserCodeError("df must be above 1, or there is no mean.")

    @cached_property
    def mean(self) -> np.ndarray:  # type: ignore[override]
        return (self.weights * self.means).sum(axis=0)

    @cached_property
    def sd(self) -> np.ndarray:  # type: ignore[override]
        """Infinite where a component has 2 degrees of freedom or fewer."""
        variances = self.scales**2
        if self.df is not None:
            with np.errstate(divide="ignore"):
                variances = variances / np.maximum(1 - 2 / self.df, 0)
        squares = np.where(self.weights > 0, variances + (self.means - self.mean) ** 2, 0)
        return np.sqrt((self.weights * squares).sum(axis=0))

    def in_blocks(self) -> Iterator[tuple[slice, "Mixture"]]:
        """A few rows at a time, for a calculation that holds many arrays like `means`."""
        for rows in (slice(start, start + BLOCK_ROWS) for start in range(0, len(self), BLOCK_ROWS)):
            means, scales, weights = (v[:, rows] for v in (self.means, self.scales, self.weights))
            yield (
                rows,
                Mixture(means, scales, weights, None if self.df is None else self.df[:, rows]),
            )

    def standard_cdf(self, z: np.ndarray) -> np.ndarray:
        """Each component's distribution function, at `z` scales from its mean."""
        from scipy import special

        found = special.ndtr(z)
        if self.df is not None:  # Student's is far slower, and a stack has both kinds
            special.stdtr(self.df, z, out=found, where=np.isfinite(self.df))
        return found

    @cached_property
    def _distinct_df(self) -> np.ndarray | None:
        """`df`, as one column if every row has the same."""
        df = self.df
        return df[:, :1] if df is not None and (df == df[:, :1]).all() else df

    def standard_log_density(self, z: np.ndarray) -> np.ndarray:
        """Each component's log density likewise, at a scale of 1."""
        gaussian = -0.5 * (z * z + math.log(2 * math.pi))
        if (df := self._distinct_df) is None:
            return gaussian
        from scipy import special

        with np.errstate(invalid="ignore"):
            peak = np.log(special.poch(df / 2, 0.5)) - 0.5 * np.log(math.pi * df)
            student = peak - (df + 1) / 2 * np.log1p(z * z / df)
        return np.where(np.isfinite(df), student, gaussian)

    def standardised(self, y: ArrayLike) -> np.ndarray:
        """How many scales `y` lies above each component's mean."""
        return (np.asarray(y) - self.means) / self.scales

    def _knows(self, name: str, y: ArrayLike) -> bool:
        return name in self.known and np.array_equal(y, self.known["y"])

    def log_density(self, y: ArrayLike) -> np.ndarray:
        if self._knows("log_density", y):
            return self.known["log_density"]
        with np.errstate(divide="ignore"):
            factors = np.log(self.weights) - np.log(self.scales)
        return log_sum_exp(self.standard_log_density(self.standardised(y)) + factors)

    def cdf(self, y: ArrayLike) -> np.ndarray:
        if self._knows("cdf", y):
            return self.known["cdf"]
        return (self.weights * self.standard_cdf(self.standardised(y))).sum(axis=0)

    def _component_quantiles(self, p: Any, df: np.ndarray | None) -> np.ndarray:
        from scipy import special

        return special.ndtri(p) if df is None else special.stdtrit(df, p)

    def quantile(self, p: ArrayLike) -> np.ndarray:
        if np.ndim(p):
            return np.array([self.quantile(each) for each in np.asarray(p)])
        if len(self) > BLOCK_ROWS:
            return np.concatenate([block.quantile(p) for _, block in self.in_blocks()])
        own = self.means + self.scales * self._component_quantiles(p, self._distinct_df)
        low, high = own.min(axis=0), own.max(axis=0)  # the mixture's lies between its components'
        if len(own) == 1 or not np.isfinite(own).all():
            return low
        x, is_found = (self.weights * own).sum(axis=0).clip(low, high), np.zeros(len(self), bool)
        last_step, unit = 2 * (high - low), self.scales.min(axis=0)
        # Newton's steps, but a bisection where one would leave the bracket or fail to halve.
        for _ in range(_MOST_QUANTILE_STEPS):
            excess = self.cdf(x) - np.asarray(p)
            low, high = np.where(excess < 0, x, low), np.where(excess < 0, high, x)
            with np.errstate(all="ignore"):
                densities = np.exp(self.standard_log_density(self.standardised(x))) / self.scales
                newton = x - excess / (self.weights * densities).sum(axis=0)
            is_safe = (low <= newton) & (newton <= high) & (np.abs(newton - x) <= last_step / 2)
            moved = np.where(is_found, x, np.where(is_safe, newton, (low + high) / 2))
            x, last_step = moved, np.abs(moved - x)
            error = np.where(is_safe, (last_step / unit) ** 2, last_step / unit)
            if (is_found := error <= _QUANTILE_TOLERANCE).all():
                break
        return x

    def sample(self, n: int, seed: int = 0) -> np.ndarray:
        which, p = np.random.default_rng(seed).random((2, n, len(self)))
        below = sum(
            (which > edge for edge in self.weights.cumsum(axis=0)[:-1]), np.zeros_like(p, int)
        )
        chosen = (below, np.arange(len(self)))
        df = None if self.df is None else self.df[chosen]
        return self.means[chosen] + self.scales[chosen] * self._component_quantiles(p, df)

    def with_moments(self, mean: np.ndarray, sd: Any, parts: Sequence[np.ndarray] = ()) -> Self:
        """State the mean, and either the SD or its two `parts`, in place of the components'."""
        self.mean, self.sd = mean, np.hypot(*parts) if parts else sd
        self.epistemic_sd, self.noise_sd = parts or (None, None)
        return self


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
            noise = _fitting("noise_sd", _checked("noise_sd", noise_sd, 0), self.mean.shape)
            if (noise > self.sd * (1 + 1e-6)).any():
                raise UserCodeError("noise_sd is a part of sd, so it must not be larger.")
            self.noise_sd = noise
            self.epistemic_sd = np.sqrt(np.maximum(self.sd**2 - noise**2, TINY**2))


class Draws(Mixture):
    """Equally likely draws from a posterior, each a Gaussian with the two parts of its variance.

    Each array broadcasts to (draws, rows). The draws are a sample, so their spread enters `sd` as
    the sample variance. They keep their precision, and nothing is copied, since they are many.
    """

    df = None

    def __init__(self, means: ArrayLike, variances: ArrayLike, noise_variances: ArrayLike) -> None:
        self.parts = tuple(np.atleast_2d(as_array(a)) for a in (means, variances, noise_variances))
        means, variances, noise = self.parts
        self.shape = np.broadcast_shapes(means.shape, variances.shape, noise.shape)
        between = means.var(axis=0, ddof=1) if len(means) > 1 else 0
        moments = (
            means.mean(axis=0, dtype=np.float64),
            np.sqrt(between + variances.mean(axis=0)),
            np.sqrt(noise.mean(axis=0)),
        )
        mean, *parts = (np.broadcast_to(m, self.shape[1:]).astype(float) for m in moments)
        self.with_moments(mean, None, parts)
        self.means = np.broadcast_to(means, self.shape)
        self.weights = np.broadcast_to(1 / self.shape[0], self.shape)

    @cached_property
    def variances(self) -> np.ndarray:
        """Of each draw's Gaussian."""
        return np.broadcast_to(self.parts[1] + self.parts[2], self.shape)

    @cached_property
    def scales(self) -> np.ndarray:
        return np.sqrt(self.variances)

    def log_density(self, y: ArrayLike) -> np.ndarray:
        means, variance = self.parts[0], self.parts[1] + self.parts[2]
        error = np.asarray(y, means.dtype) - means
        terms = -0.5 * (error**2 / variance + np.log(2 * math.pi * variance))
        peak = terms.max(axis=0)
        if not np.isfinite(peak).all():  # a target so far off that single precision overflows
            return super().log_density(np.asarray(y, float))
        # The clip spares exp() its slow underflow path, and changes the sum by under 1e-30.
        return peak + np.log(np.exp(np.maximum(terms - peak, -80)).mean(axis=0))


class StudentDraws(Mixture):
    """As `Draws`, with Student-t noise. `df` is (draws, 1), and above 2."""

    def __init__(self, means: np.ndarray, scales: Any, df: np.ndarray) -> None:
        self.means, self.shape, self.draws_df = means, means.shape, df
        self.scales, self.df, self.weights = (
            np.broadcast_to(values, self.shape) for values in (scales, df, 1 / len(means))
        )
        moments: Any = Draws(means, 0.0, scales**2 * df / (df - 2))
        self.with_moments(moments.mean, None, (moments.epistemic_sd, moments.noise_sd))


class Samples(Predictive):
    """Draws of the target itself, noise included, as (samples, rows). They have no density."""

    def __init__(self, values: ArrayLike) -> None:
        self.values = _checked("the samples", values)
        if self.values.ndim != 2 or len(self.values) < 2:
            raise UserCodeError(
                f"the samples must be (2 or more samples, rows), not {self.values.shape}."
            )
        self.mean = self.values.mean(axis=0)
        self.sd = np.maximum(self.values.std(axis=0, ddof=1), TINY)

    def cdf(self, y: ArrayLike) -> np.ndarray:
        return (self.values <= np.asarray(y)).mean(axis=0)

    def quantile(self, p: ArrayLike) -> np.ndarray:
        return np.quantile(self.values, np.asarray(p), axis=0)

    def sample(self, n: int, seed: int = 0) -> np.ndarray:
        chosen = np.random.default_rng(seed).integers(len(self.values), size=(n, len(self)))
        return np.take_along_axis(self.values, chosen, axis=0)


def _conformal_score(scores: np.ndarray, level: ArrayLike) -> np.ndarray:
    """Of n sorted scores, the ⌈(n + 1) × level⌉-th. It is infinite if there is none."""
    ranks = np.ceil(np.asarray(level) * (len(scores) + 1) - _RANK_SLACK).astype(int)
    return np.concatenate([[0], scores, [np.inf]])[ranks]


class Conformal(Predictive):
    """Its central intervals are the conformal ones that sorted `scores` give. It has no density."""

    def __init__(self, mean: np.ndarray, scales: np.ndarray, scores: np.ndarray) -> None:
        self.mean, self.scales, self.scores = mean, scales, scores
        self.sd = np.maximum(scales * math.sqrt(np.mean(scores**2)), TINY)

    def cdf(self, y: ArrayLike) -> np.ndarray:
        z = (np.asarray(y) - self.mean) / self.scales
        below = np.searchsorted(self.scores, np.abs(z)) + _RANK_SLACK
        return 0.5 + np.sign(z) * below / (2 * len(self.scores) + 2)

    def quantile(self, p: ArrayLike) -> np.ndarray:
        """Infinite where the scores are too few to bound so far a tail."""
        side = np.asarray(p)[..., None] - 0.5
        reach = _conformal_score(self.scores, 2 * np.abs(side))
        return self.mean + np.sign(side) * reach * self.scales

    def sample(self, n: int, seed: int = 0) -> np.ndarray:
        signed = np.append(self.scores, -self.scores)
        return self.mean + self.scales * np.random.default_rng(seed).choice(signed, (n, len(self)))


def _entropy(logs: np.ndarray) -> np.ndarray:
    return -(np.exp(logs) * logs).sum(axis=-1)


class Probabilities(Predictive):
    """Class probabilities as (rows, classes), or an ensemble's as (members, rows, classes).

    `mean` is their average over the members. With `logs`, the values are logarithms.
    """

    scores: np.ndarray | None = None  # sorted, of calibration rows: then its sets are conformal

    def __init__(self, values: ArrayLike, logs: bool = False) -> None:
        members = as_array(values)
        if not logs:
            members = _checked("the probabilities", members, 0)
            if members.ndim not in (2, 3) or not np.allclose(members.sum(axis=-1), 1, atol=1e-3):
                raise UserCodeError(
                    "the probabilities must be (rows, classes) and sum to 1 in each row. These "
                    f"have the shape {members.shape}."
                )
            members = np.log(np.maximum(members, TINY))
        self.members = members[None] if members.ndim == 2 else members  # logarithms
        self.logs = np.logaddexp.reduce(self.members.astype(float)) - np.log(len(self.members))
        self.mean = np.exp(self.logs)

    @property
    def sd(self) -> np.ndarray:  # type: ignore[override]
        self._lacks("SD")

    @property
    def confidence(self) -> np.ndarray:
        """The probability of the likeliest class."""
        return self.mean.max(axis=1)

    @cached_property
    def entropy(self) -> np.ndarray:
        return _entropy(self.logs)

    @cached_property
    def mutual_information(self) -> np.ndarray:
        """The part of the entropy that is the members' disagreement."""
        return np.maximum(self.entropy - _entropy(self.members.astype(float)).mean(axis=0), 0)

    def sets(self, level: float) -> np.ndarray:
        """(rows, classes): the fewest classes whose probability comes to `level`, and any ties.

        With `scores`, they are the likeliest class and those whose 1 − p is no larger a score.
        """
        if self.scores is not None:
            least = np.minimum(1 - _conformal_score(self.scores, level), self.confidence)
        else:
            falling = -np.sort(-self.mean, axis=1)
            is_needed = falling.cumsum(axis=1) - falling < level - _RANK_SLACK
            least = np.where(is_needed, falling, 1).min(axis=1)
        return self.mean >= least[:, None] * (1 - _RANK_SLACK)

    def log_density(self, y: ArrayLike) -> np.ndarray:
        return self.logs[np.arange(len(self)), np.asarray(y, int)]

    def sample(self, n: int, seed: int = 0) -> np.ndarray:
        which = np.random.default_rng(seed).random((n, len(self), 1))
        return (which > self.mean.cumsum(axis=1)[:, :-1]).sum(axis=2)
