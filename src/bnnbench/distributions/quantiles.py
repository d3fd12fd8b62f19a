"""A distribution that is given by some of its quantiles.

Between them the quantile is linear in z = Φ⁻¹(p), and the outermost pieces go on for ever. So each
piece is part of a Gaussian, which gives the moments and the CRPS closed forms, and a Gaussian's own
quantiles give it back exactly.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from bnnbench.core.arrays import TINY, Arrays
from bnnbench.core.errors import UserCodeError
from bnnbench.distributions.atoms import Atoms, normal_lattice
from bnnbench.distributions.base import Predictive, checked

_FAR = 40.0  # in z, stands for infinity


def _normal(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the standard normal distribution function and density."""
    from scipy.special import ndtr

    return ndtr(z), np.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)


class Quantiles(Predictive):
    """`values` is (levels, rows), for two or more rising `levels` between 0 and 1.

    Quantiles that cross are sorted.
    """

    def __init__(self, levels: ArrayLike, values: ArrayLike) -> None:
        from scipy.special import ndtri

        self.levels, given = checked("the levels", levels), checked("the quantiles", values)
        gaps = np.diff(self.levels.ravel(), prepend=0, append=1)
        if self.levels.ndim != 1 or len(self.levels) < 2 or (gaps <= 0).any():
            raise UserCodeError("the levels must be two or more rising numbers between 0 and 1.")
        if given.ndim != 2 or len(given) != len(self.levels):
            raise UserCodeError(
                f"the quantiles must be (levels, rows) for {len(self.levels)} levels, not "
                f"{given.shape}."
            )
        self.values, self._knots = np.sort(given, axis=0), ndtri(self.levels)
        self._slopes = np.diff(self.values, axis=0) / np.diff(self._knots)[:, None]
        self._edges = np.hstack([-_FAR, self._knots[1:-1], _FAR])[:, None]
        below, density = _normal(self._edges)
        # The integrals of 1, z and z² times the normal density, over each piece.
        mass, first, second = np.diff([below, -density, below - self._edges * density], axis=1)
        at_zero = self.values[:-1] - self._slopes * self._knots[:-1, None]
        self.mean = (at_zero * mass + self._slopes * first).sum(axis=0)
        off, slopes = at_zero - self.mean, self._slopes
        variance = (off**2 * mass + 2 * off * slopes * first + slopes**2 * second).sum(axis=0)
        self.sd = np.sqrt(np.maximum(variance, TINY**2))

    def _z_of(self, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return where each row's target lies in z, and the slope of the quantile there."""
        y = np.asarray(y)
        piece = (self.values[1:-1] <= y).sum(axis=0)
        at = piece, np.arange(len(self))
        slope, beyond = np.maximum(self._slopes[at], TINY), y - self.values[at]
        # A flat piece is a mass, all of which is at most its own value.
        z = np.where((slope == TINY) & (beyond == 0), _FAR, self._knots[piece] + beyond / slope)
        return z, slope

    def _at_z(self, z: np.ndarray) -> np.ndarray:
        piece = np.searchsorted(self._knots[1:-1], z)
        at = piece, np.arange(len(self))
        return self.values[at] + self._slopes[at] * (z - self._knots[piece])

    def log_density(self, y: ArrayLike) -> np.ndarray:
        if self._knows("log_density", y):
            return self.known["log_density"]
        z, slope = self._z_of(y)
        return -0.5 * (z * z + math.log(2 * math.pi)) - np.log(slope)

    def cdf(self, y: ArrayLike) -> np.ndarray:
        return self.known["cdf"] if self._knows("cdf", y) else _normal(self._z_of(y)[0])[0]

    def quantile(self, p: ArrayLike) -> np.ndarray:
        from scipy.special import ndtri

        return self._at_z(ndtri(np.asarray(p, float))[..., None])

    def sample(self, n: int, seed: int = 0) -> np.ndarray:
        return self._at_z(np.random.default_rng(seed).standard_normal((n, len(self))))

    def crps(self, y: np.ndarray) -> np.ndarray:
        """Integrate F² below the target and (1 − F)² above it, piece by piece."""

        def squared_cdf_up_to(z: np.ndarray) -> np.ndarray:
            below, density = _normal(z)
            doubled = _normal(math.sqrt(2) * z)[0]
            return z * below**2 + 2 * density * below - doubled / math.sqrt(math.pi)

        z = self._z_of(y)[0].clip(-_FAR, _FAR)
        under = np.diff(squared_cdf_up_to(np.minimum(self._edges, z)), axis=0)
        over = -np.diff(squared_cdf_up_to(-np.maximum(self._edges, z)), axis=0)
        return (self._slopes * (under + over)).sum(axis=0) + np.abs(y - self._at_z(z))

    def atoms(self, rows: slice) -> Atoms:
        (z,), weights = normal_lattice()
        piece = np.searchsorted(self._knots[1:-1], z)
        starts, slopes = (each[:, rows].T[:, piece] for each in (self.values, self._slopes))
        return starts + slopes * (z - self._knots[piece]), np.broadcast_to(weights, starts.shape)

    def rescaled(self, shift: float, scale: float) -> Predictive:
        return Quantiles(self.levels, shift + scale * self.values)

    def form(self, total_rows: int) -> Arrays:
        return {"levels": self.levels[:, None], "quantiles": self.values - self.mean}

    @staticmethod
    def from_form(mean: np.ndarray, form: Arrays) -> "Quantiles":
        return Quantiles(form["levels"][:, 0], mean + form["quantiles"])
