"""Mixtures of equally likely draws from a posterior.

A long split has too many draws to store. Each row's are then merged into a few components with the
same mean and variance, and each target's exact `cdf` is kept beside them.
"""

import math
from collections.abc import Callable
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bnnbench.core.arrays import TINY, Arrays, as_array
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.mixture import MOST_EXACT_NUMBERS, Mixture

_STUDENT_SLOWDOWN = 10  # of its distribution function, which scores call hundreds of times
# The shares of the sorted draws at which merged groups end. The groups are narrower in the tails,
# which decide an interval's coverage.
_EDGES = np.array([NormalDist().cdf(z) for z in np.linspace(-1.8, 1.8, 7)])


class Draws(Mixture):
    """Equally likely draws from a posterior, each a Gaussian with the two parts of its variance.

    Each array broadcasts to (draws, rows). The draws are a sample, so their spread enters `sd` as
    the sample variance. They keep their precision, and nothing is copied, since they are many.
    """

    df: np.ndarray | None = None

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
        """The variance of each draw's Gaussian."""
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

    def rescaled(self, shift: float, scale: float) -> Predictive:
        means, variances, noise = (part.astype(float) for part in self.parts)
        return Draws(shift + scale * means, scale**2 * variances, scale**2 * noise)

    def _merged(self) -> Arrays:
        count, rows = self.shape
        starts = np.unique([0, *np.clip(np.round(_EDGES * count).astype(int), 1, count - 1)])
        sizes = np.diff([*starts, count])
        # Single precision is twice as fast, and in this unit no square overflows it.
        unit = max(float(np.median(self.sd)), TINY)
        offsets = (self.means - self.mean.astype(self.means.dtype)) / unit
        offsets = offsets.T.astype(np.float32, order="C")
        variances = (self.variances / unit / unit).T.astype(np.float32, order="C")
        order = offsets.argsort(axis=1) if len(self.parts[0]) > 1 else np.arange(count)
        order = order + count * np.arange(rows)[:, None]
        offsets, variances = offsets.take(order), variances.take(order)
        averaging = np.repeat(np.diag(1 / sizes), sizes, axis=0).astype(np.float32)
        centres = offsets @ averaging
        spreads = (variances + (offsets - np.repeat(centres, sizes, axis=1)) ** 2) @ averaging
        weights = sizes[:, None] / count
        return {"offsets": unit * centres.T, "scales": unit * spreads.T**0.5, "weights": weights}

    def form(self, total_rows: int) -> Arrays:
        count = self.shape[0]
        is_large = count > len(_EDGES) + 1 and count * total_rows > MOST_EXACT_NUMBERS
        return self._merged() if is_large else super().form(0)

    def _exact(self, y: np.ndarray, form: Arrays) -> dict[str, Callable[[np.ndarray], Any]]:
        exact: dict[str, Callable[[np.ndarray], Any]] = {"log_density": self.log_density}
        if len(form["scales"]) < self.shape[0]:
            exact["cdf"] = lambda y: self.cdf(y.astype(self.means.dtype))
        return exact


class StudentDraws(Draws):
    """Draws that each have Student-t noise. `scales` and `df` are (draws, 1), and df is above 2."""

    def __init__(self, means: np.ndarray, scales: Any, df: np.ndarray) -> None:
        super().__init__(means, 0.0, scales**2 * df / (df - 2))
        self._given = scales, df
        self.scales, self.df = (np.broadcast_to(values, self.shape) for values in self._given)

    def log_density(self, y: ArrayLike) -> np.ndarray:
        return Mixture.log_density(self, y)

    def rescaled(self, shift: float, scale: float) -> Predictive:
        scales, df = self._given
        return StudentDraws(shift + scale * self.means.astype(float), scale * scales, df)

    def form(self, total_rows: int) -> Arrays:
        return super().form(_STUDENT_SLOWDOWN * total_rows)

    def _merged(self) -> Arrays:
        """Merge the draws into components that share one tail: that of the mean of 1 / df."""
        df = 1 / np.mean(1 / self._given[1], keepdims=True)
        shrink = (df - 2) / df  # from a variance to a squared scale
        form = Draws(self.means, 0.0, self.scales**2 / shrink)._merged()
        return form | {"scales": form["scales"] * np.sqrt(shrink, dtype=np.float32), "df": df}
