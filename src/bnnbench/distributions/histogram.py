"""A distribution that is uniform within each of its bins."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from bnnbench.core.arrays import TINY, Arrays
from bnnbench.core.errors import UserCodeError
from bnnbench.distributions.atoms import ATOMS_A_ROW, Atoms
from bnnbench.distributions.base import Predictive, checked

_MOST_A_BIN = 64  # atoms


class Histogram(Predictive):
    """`probabilities` is (bins, rows), and need not sum to 1.

    The rising `edges` are (bins + 1,), or (bins + 1, rows) if each row has its own.
    """

    def __init__(self, edges: ArrayLike, probabilities: ArrayLike) -> None:
        ends, given = checked("the edges", edges), checked("the probabilities", probabilities, 0)
        ends = ends[:, None] if ends.ndim == 1 else ends
        shapes = [(len(given) + 1, rows) for rows in (1, given.shape[1])] if given.ndim == 2 else []
        if ends.shape not in shapes:
            raise UserCodeError(
                "the probabilities must be (bins, rows), and the edges (bins + 1,) or (bins + 1, "
                f"rows). They are {given.shape} and {np.shape(edges)}."
            )
        if (np.diff(ends, axis=0) <= 0).any() or not given.sum(axis=0).all():
            raise UserCodeError("the edges must rise, and a row's probabilities not all be 0.")
        self._given_edges = ends
        self.edges = np.broadcast_to(ends, (len(ends), given.shape[1]))
        self.probabilities, self._widths = given / given.sum(axis=0), np.diff(self.edges, axis=0)
        self._below = np.vstack([0 * given[:1], self.probabilities.cumsum(axis=0)])  # each edge
        centres = self.edges[:-1] + self._widths / 2
        self.mean = (self.probabilities * centres).sum(axis=0)
        squares = (centres - self.mean) ** 2 + self._widths**2 / 12
        self.sd = np.sqrt((self.probabilities * squares).sum(axis=0))

    def _bin(self, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        return (self.edges[1:-1] <= np.asarray(y)).sum(axis=0), np.arange(len(self))

    def log_density(self, y: ArrayLike) -> np.ndarray:
        if self._knows("log_density", y):
            return self.known["log_density"]
        at, is_inside = self._bin(y), (self.edges[0] <= y) & (self.edges[-1] >= y)
        logs = np.log(np.maximum(self.probabilities[at], TINY) / self._widths[at])
        return np.where(is_inside, logs, math.log(TINY))

    def cdf(self, y: ArrayLike) -> np.ndarray:
        at = self._bin(y)
        share = np.clip((np.asarray(y) - self.edges[at]) / self._widths[at], 0, 1)
        return np.minimum(self._below[at] + share * self.probabilities[at], 1)

    def _at_levels(self, p: np.ndarray) -> np.ndarray:
        """Return the quantiles at levels that broadcast against the rows."""
        at = sum(below < p for below in self._below[1:-1]) + np.zeros(len(self), int)
        at = at, np.arange(len(self))
        share = (p - self._below[at]) / np.maximum(self.probabilities[at], TINY)
        return self.edges[at] + share.clip(0, 1) * self._widths[at]

    def quantile(self, p: ArrayLike) -> np.ndarray:
        return self._at_levels(np.asarray(p, float)[..., None])

    def sample(self, n: int, seed: int = 0) -> np.ndarray:
        return self._at_levels(np.random.default_rng(seed).random((n, len(self))))

    def crps(self, y: np.ndarray) -> np.ndarray:
        """Integrate F² below the target and (1 − F)² above it. F is linear in each bin."""
        share = np.clip((y - self.edges[:-1]) / self._widths, 0, 1)
        start, end = self._below[:-1], self._below[1:]
        middle = start + share * self.probabilities

        def mean_square(a: np.ndarray, b: np.ndarray) -> np.ndarray:
            return (a * a + a * b + b * b) / 3

        both = share * mean_square(start, middle) + (1 - share) * mean_square(1 - middle, 1 - end)
        return (self._widths * both).sum(axis=0) + np.abs(y - y.clip(self.edges[0], self.edges[-1]))

    def atoms(self, rows: slice) -> Atoms:
        count = min(max(ATOMS_A_ROW // len(self._widths), 2), _MOST_A_BIN)
        nodes, weights = np.polynomial.legendre.leggauss(count)
        starts, widths = self.edges[:-1, rows].T[..., None], self._widths[:, rows].T[..., None]
        values, masses = starts + widths * (nodes + 1) / 2, self.probabilities[:, rows].T[..., None]
        return values.reshape(len(values), -1), (masses * weights / 2).reshape(len(values), -1)

    def rescaled(self, shift: float, scale: float) -> Predictive:
        moved = Histogram(shift + scale * self._given_edges, self.probabilities)
        return moved.with_moments(moved.mean, moved.sd, [scale * part for part in self.sd_parts])

    def form(self, total_rows: int) -> Arrays:
        return {"edges": self._given_edges, "probabilities": self.probabilities}

    @classmethod
    def from_form(cls, mean: np.ndarray, form: Arrays) -> Self:
        rows = np.broadcast_to(form["probabilities"], (len(form["probabilities"]), len(mean)))
        return cls(form["edges"], rows)
