"""The logarithm and the asinh, as scales on which a skewed target is modelled."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from bnnbench.core.errors import UserError

_KNEE = 2  # times the largest training value
_LEAST_ARGUMENT = 1e-300
_OFFSETS = np.logspace(-3, 0.5, 8)  # in medians: those that `Warp.likeliest` tries
_LEAST_GAIN = 0.1  # nats a row, for which a transform is worth its risk


class Warp(NamedTuple):
    """log(u + offset) or asinh(u / offset), of u = y − origin.

    Beyond the `knee` it goes on as a straight line. On the way back a far tail then grows only in
    proportion, so a Student-t keeps its mean, and one wide draw cannot decide a whole mixture's.
    """

    is_log: bool
    origin: float
    offset: float
    knee: float

    @classmethod
    def named(cls, name: str, y: np.ndarray) -> Self:
        """Return the transform `log` or `asinh` for these training values."""
        sizes = np.abs(y[y != 0])
        knee = _KNEE * float(sizes.max())
        if name == "asinh":
            return cls(False, 0.0, float(np.median(sizes)), knee)
        if y.min() < 0:
            raise UserError(
                f"transform = 'log' needs a target that is never negative, but it goes down to "
                f"{y.min():.6g}. Use asinh."
            )
        return cls(True, 0.0, 0.0 if y.all() else float(sizes.min()) / 2, knee)

    @classmethod
    def likeliest(cls, y: np.ndarray, origin: float) -> Self | None:
        """Return the logarithm under which values above `origin` are nearest to a Gaussian's.

        It is None if they are nearly as Gaussian without any. Nobody has said that the logarithm
        holds beyond these values, so its knee is at the largest.
        """
        if not np.isfinite(origin) or len(np.unique(y)) < 3:
            return None
        median, knee = float(np.median(y - origin)), float(y.max() - origin)
        warps = [cls(True, origin, median * float(offset), knee) for offset in _OFFSETS]
        gains = [np.log(w.slope(y)).mean() + np.log(y.std() / w.inward(y).std()) for w in warps]
        return warps[np.argmax(gains)] if max(gains) > _LEAST_GAIN else None

    def _curved_part(self, y: ArrayLike) -> np.ndarray:
        """Return u, up to where the line takes over."""
        least = _LEAST_ARGUMENT - self.offset if self.is_log else -self.knee
        return np.clip(np.asarray(y, float) - self.origin, least, self.knee)

    def slope(self, y: ArrayLike) -> np.ndarray:
        u = self._curved_part(y)
        run = u + self.offset if self.is_log else np.hypot(u, self.offset)
        return 1 / np.maximum(run, _LEAST_ARGUMENT)

    def inward(self, y: ArrayLike) -> np.ndarray:
        """Transform values of the target."""
        u = self._curved_part(y)
        beyond = np.asarray(y, float) - self.origin - u
        if not self.is_log:
            return np.arcsinh(u / self.offset) + beyond * self.slope(y)
        curved = np.log(np.maximum(u + self.offset, _LEAST_ARGUMENT))
        return curved + np.maximum(beyond, 0) / (self.knee + self.offset)

    def outward(self, values: np.ndarray) -> np.ndarray:
        """Undo `inward`."""
        knee = self.origin + self.knee
        end = self.inward(knee)
        t = np.minimum(values, end) if self.is_log else np.clip(values, -end, end)
        u = np.exp(t) - self.offset if self.is_log else self.offset * np.sinh(t)
        return self.origin + u + np.where(t == values, 0, values - t) / self.slope(knee)
