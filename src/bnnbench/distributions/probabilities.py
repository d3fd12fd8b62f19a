"""The distribution of a class label."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from bnnbench.core.arrays import TINY, Arrays, as_array
from bnnbench.core.errors import UserCodeError
from bnnbench.distributions.base import Predictive, checked
from bnnbench.distributions.conformal import RANK_SLACK, conformal_score


def _entropy(logs: np.ndarray) -> np.ndarray:
    return -(np.exp(logs) * logs).sum(axis=-1)


def kept_apart(scores: ArrayLike, classes: ArrayLike) -> np.ndarray:
    """Raise conformal scores, which lie from 0 to 1, into a range of their class's own.

    One sorted array then holds every class's scores, and is stored as any others are.
    """
    return np.add(scores, 2.0 * (np.asarray(classes) + 1))


def _limits(scores: np.ndarray, level: float, classes: int) -> np.ndarray:
    """Return the conformal score of a level: one for all classes, or each one's if `kept_apart`."""
    if not len(scores) or scores[0] < kept_apart(-0.5, 0):
        return conformal_score(scores, level)
    own = np.split(scores, np.searchsorted(scores, kept_apart(-0.5, range(1, classes))))
    return np.array([conformal_score(s - kept_apart(0, c), level) for c, s in enumerate(own)])


class Probabilities(Predictive):
    """Class probabilities as (rows, classes), or an ensemble's as (members, rows, classes).

    `mean` is their average over the members. With `logs`, the values are logarithms.
    """

    # The sorted values of 1 − p(own class) on calibration rows, which make its sets conformal.
    # If they are `kept_apart`, the sets hold their level within each class (Vovk 2012).
    scores: np.ndarray | None = None

    def __init__(self, values: ArrayLike, logs: bool = False) -> None:
        members = as_array(values)
        if not logs:
            members = checked("the probabilities", members, 0)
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
        """Mark the fewest classes whose probability comes to `level`, as (rows, classes).

        Ties are all marked. A conformal set has the likeliest class, and each class whose 1 − p is
        at most the score of that level.
        """
        if self.scores is not None:
            limits = _limits(self.scores, level, self.mean.shape[1])
            least = np.minimum(1 - limits, self.confidence[:, None])
        else:
            falling = -np.sort(-self.mean, axis=1)
            is_needed = falling.cumsum(axis=1) - falling < level - RANK_SLACK
            least = np.where(is_needed, falling, 1).min(axis=1, keepdims=True)
        return self.mean >= least * (1 - RANK_SLACK)

    def log_density(self, y: ArrayLike) -> np.ndarray:
        return self.logs[np.arange(len(self)), np.asarray(y, int)]

    def sample(self, n: int, seed: int = 0) -> np.ndarray:
        which = np.random.default_rng(seed).random((n, len(self), 1))
        return (which > self.mean.cumsum(axis=1)[:, :-1]).sum(axis=2)

    def quantile(self, p: ArrayLike) -> np.ndarray:
        self._lacks("quantiles")

    @property
    def doubt(self) -> np.ndarray:
        return self.entropy

    def divergence(self, other: Self) -> np.ndarray:
        return ((self.mean - other.mean) * (self.logs - other.logs)).sum(axis=1) / 2

    def blended(self, parts: Sequence[Predictive], weights: np.ndarray) -> Predictive:
        return Probabilities(np.tensordot(weights, [part.mean for part in parts], axes=1))

    def moments(self) -> Arrays:
        """Return `log_probabilities` as (rows, members, classes)."""
        return {"log_probabilities": self.members.transpose(1, 0, 2)}

    def form(self, total_rows: int) -> Arrays:
        return {} if self.scores is None else {"scores": self.scores[:, None]}

    def stored(self, y: np.ndarray | None = None, total_rows: int = 0) -> Arrays:
        """Keep only the members' average, since the members would be most of a run's file."""
        return super().stored(y, total_rows) | {"log_probabilities": self.logs[:, None]}

    def for_drawing(self, x: np.ndarray) -> Arrays:
        return {}
