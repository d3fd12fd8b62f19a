"""Split conformal intervals, as a distribution.

With n scores r = |y − mean| / s from rows that the method never saw, the interval of level L is
mean ± r_(k) s, for the k-th smallest score and k = ⌈(n + 1) L⌉. If those rows and a new one are
exchangeable, it covers with a probability from L to L + 1 / (n + 1).
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from bnnbench.core.arrays import TINY, Arrays
from bnnbench.distributions.atoms import Atoms
from bnnbench.distributions.base import Predictive

RANK_SLACK = 1e-6  # so that rounding cannot move a rank that is a whole number


def conformal_score(scores: np.ndarray, level: ArrayLike) -> np.ndarray:
    """Return the ⌈(n + 1) × level⌉-th of n sorted scores, or infinity if there is none."""
    ranks = np.ceil(np.asarray(level) * (len(scores) + 1) - RANK_SLACK).astype(int)
    return np.concatenate([[0], scores, [np.inf]])[ranks]


class Conformal(Predictive):
    """The distribution whose central intervals sorted `scores` give. It has no density."""

    def __init__(self, mean: np.ndarray, scales: np.ndarray, scores: np.ndarray) -> None:
        self.mean, self.scales, self.scores = mean, scales, scores
        self.sd = np.maximum(scales * math.sqrt(np.mean(scores**2)), TINY)

    def cdf(self, y: ArrayLike) -> np.ndarray:
        z = (np.asarray(y) - self.mean) / self.scales
        below = np.searchsorted(self.scores, np.abs(z)) + RANK_SLACK
        return 0.5 + np.sign(z) * below / (2 * len(self.scores) + 2)

    def quantile(self, p: ArrayLike) -> np.ndarray:
        """Return quantiles, which are infinite where the scores are too few for so far a tail."""
        side = np.asarray(p)[..., None] - 0.5
        reach = conformal_score(self.scores, 2 * np.abs(side))
        return self.mean + np.sign(side) * reach * self.scales

    def sample(self, n: int, seed: int = 0) -> np.ndarray:
        signed = np.append(self.scores, -self.scores)
        return self.mean + self.scales * np.random.default_rng(seed).choice(signed, (n, len(self)))

    def atoms(self, rows: slice) -> Atoms:
        self._lacks("shape beyond its widest interval")

    def form(self, total_rows: int) -> Arrays:
        return {"scales": self.scales[None], "scores": self.scores[:, None]}

    @staticmethod
    def from_form(mean: np.ndarray, form: Arrays) -> "Conformal":
        return Conformal(mean, form["scales"][0], form["scores"][:, 0])
