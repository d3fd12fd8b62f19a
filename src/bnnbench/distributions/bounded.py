"""Any distribution, brought onto a target's support.

What lies beyond a bound goes to the bound, and a count is rounded. Those values then have masses,
and `log_density` gives the logarithm of the mass there, so that a narrow spike earns nothing.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bnnbench.core.arrays import TINY, Arrays, as_array
from bnnbench.core.support import Support
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.composite import blend, blended_moments
from bnnbench.distributions.mapped import Mapped

_LEAST_DIFFERENCE = 1e-10  # of two values of a distribution function, below which it is rounding
_LEAST_AT_BOUND = 1e-6  # for every method alike, or one row on a bound would decide a ranking


class Bounded(Mapped):
    """The distribution of `support.onto(X)`, for X from `inner`."""

    def __init__(self, inner: Predictive, support: Support) -> None:
        self.inner, self.support = inner, support

    def outward(self, values: ArrayLike) -> np.ndarray:
        return self.support.onto(as_array(values).astype(float))

    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Correct the inner moments by what the atoms show, so that a far bound changes nothing."""
        (mean_before, sd_before), (mean, sd) = self.inner.moments_on(self.support)
        shift, ratio = mean - mean_before, sd / np.maximum(sd_before, TINY)
        inner_sd = as_array(self.inner.sd)
        sd = np.where(np.isfinite(inner_sd) | (ratio > 0.5), inner_sd * ratio, sd)
        is_mostly_moved = ratio < 0.5  # then the correction's error would be large beside the rest
        mean = np.where(is_mostly_moved, mean, as_array(self.inner.mean) + shift)
        return mean.clip(self.support.low, self.support.high), sd

    def _inner_cdf(self, edges: np.ndarray) -> np.ndarray:
        if not (is_finite := np.isfinite(edges)).any():
            return (edges > 0).astype(float)
        found = self.inner.cdf(np.where(is_finite, edges, self.support.onto(0.0)))
        return np.where(is_finite, as_array(found), edges > 0)

    def _cell_masses(self, y: np.ndarray) -> np.ndarray:
        """Return the mass of each value of the support."""
        below, above = self.support.cell(y)
        # A continuous value between the bounds has none, and so needs no calculation.
        below, above = (np.where(below < above, edges, np.inf) for edges in (below, above))
        # The inner distribution may have a mass on the upper bound itself.
        if not self.support.step:
            below = np.where(np.isfinite(below), np.nextafter(below, -np.inf), below)
        return np.maximum(self._inner_cdf(above) - self._inner_cdf(below), 0)

    def _as_rows(self, y: ArrayLike) -> np.ndarray:
        return np.broadcast_to(np.asarray(y, float), len(self))

    def mass(self, y: ArrayLike) -> np.ndarray:
        y = self._as_rows(y)
        nearest = self.support.onto(y)
        if not self._knows("log_density", y):
            return np.where(nearest == y, self._cell_masses(nearest), 0)
        has_mass = np.less(*self.support.cell(nearest)) & (nearest == y)
        return np.exp(np.where(has_mass, self.known["log_density"], -np.inf))

    def log_density(self, y: ArrayLike) -> np.ndarray:
        """A value outside the support counts as the nearest in it, or it would decide any score."""
        if self._knows("log_density", y):
            return self.known["log_density"]
        y = self.support.onto(self._as_rows(y))
        densities, masses = as_array(self.inner.log_density(y)), self._cell_masses(y)
        # Far in a tail, the mass is about the density times the stretch in which that holds.
        stretch = self.support.step or np.minimum(as_array(self.inner.sd), 1 / TINY) / 8
        tails = np.clip(densities + np.log(stretch), math.log(TINY), math.log(_LEAST_DIFFERENCE))
        logs = np.where(masses > _LEAST_DIFFERENCE, np.log(np.maximum(masses, TINY)), tails)
        is_at_bound = np.logical_or(*self.support.at_bounds(y))
        logs = np.where(is_at_bound, np.maximum(logs, math.log(_LEAST_AT_BOUND)), logs)
        return np.where(np.less(*self.support.cell(y)), logs, densities)

    def cdf(self, y: ArrayLike) -> np.ndarray:
        if self._knows("cdf", y):
            return self.known["cdf"]
        y, (low, _, step) = self._as_rows(y), self.support
        floored = low + step * np.floor((y - low) / step) if step else y
        return self._inner_cdf(np.where(y < low, -np.inf, self.support.cell(floored)[1]))

    def blended(self, parts: Any, weights: np.ndarray) -> Predictive | None:
        whole = Bounded(blend([part.inner for part in parts], weights), self.support)
        return whole.with_moments(*blended_moments(parts, weights))

    def form(self, total_rows: int) -> Arrays:
        """Return the inner form, with the support and the mean that the form is relative to."""
        own = {"support": np.array(self.support)[:, None]}
        return self.inner.form(total_rows) | own | {"centre": as_array(self.inner.mean)[None]}

    def _exact(self, y: np.ndarray, form: Arrays) -> dict[str, Callable[[np.ndarray], Any]]:
        return {"log_density": self.log_density, "cdf": self.cdf}

    def for_drawing(self, x: np.ndarray) -> Arrays:
        drawn = self.inner.for_drawing(x)
        return drawn | {"components": drawn["components"].clip(*self.support[:2])}
