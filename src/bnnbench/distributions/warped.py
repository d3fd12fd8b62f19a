"""The distribution of a target that was modelled on another scale."""

import numpy as np
from numpy.typing import ArrayLike

from bnnbench.core.arrays import Arrays, as_array
from bnnbench.core.support import REAL, Support
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.mapped import Mapped
from bnnbench.distributions.warps import Warp


class Warped(Mapped):
    """The target's distribution, where `inner` is that of its transform."""

    def __init__(self, inner: Predictive, warp: Warp) -> None:
        self.inner, self._warp = inner, warp

    def outward(self, values: ArrayLike) -> np.ndarray:
        return self._warp.outward(as_array(values).astype(float))

    def log_density(self, y: ArrayLike) -> np.ndarray:
        return self.inner.log_density(self._warp.inward(y)) + np.log(self._warp.slope(y))

    def cdf(self, y: ArrayLike) -> np.ndarray:
        return self.inner.cdf(self._warp.inward(y))

    def cdf_and_density(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        below, density = self.inner.cdf_and_density(self._warp.inward(y))
        return below, density * self._warp.slope(y)

    def moments_on(self, support: Support, warp: Warp | None = None) -> np.ndarray:
        if warp:
            return super().moments_on(support, warp)
        return self.inner.moments_on(support, self._warp)

    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean, sd = self.moments_on(REAL)[0]
        return mean, sd

    def rescaled(self, shift: float, scale: float) -> Predictive:
        is_log, origin, offset, knee = self._warp
        warp = Warp(is_log, shift + scale * origin, scale * offset, scale * knee)
        moved = Warped(self.inner.rescaled(np.log(scale), 1) if is_log else self.inner, warp)
        parts = [scale * part for part in self.sd_parts]
        return moved.with_moments(shift + scale * self.mean, scale * self.sd, parts)

    def form(self, total_rows: int) -> Arrays:
        return self.form_of_atoms()

    def for_drawing(self, x: np.ndarray) -> Arrays:
        drawn = self.inner.for_drawing(x)
        return drawn | {"components": self.outward(drawn["components"])}
