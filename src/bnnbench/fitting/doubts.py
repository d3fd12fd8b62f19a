"""Predicting rows that training had nothing like: a new category, a new gap, or a far value.

A method would take the average input for the first two, and may be as sure far outside its data as
inside. So an unknown cell is predicted as a mixture over what it might have been, and the spread
grows with the distance from the training range.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bnnbench.core.arrays import TINY
from bnnbench.core.support import REAL, Support
from bnnbench.datasets.inputs.encoding import Encoding, Scaler
from bnnbench.datasets.kinds import Encoder
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.composite import blend
from bnnbench.distributions.mixture import Normal
from bnnbench.distributions.patchwork import Patchwork
from bnnbench.distributions.probabilities import Probabilities
from bnnbench.distributions.quantiles import Quantiles
from bnnbench.distributions.storage import from_stored, with_cdf
from bnnbench.methods.runner import Runner
from bnnbench.targets import Target

_FREE = 0.5  # of a column's training range: so far beyond it, a method is still trusted
_NEW_SPREAD = 0.3  # a new category is none of the known ones, so their variance grows by this share
_SUMMARISED = 2**20  # as the length of a split, this stores a large mixture as its quantiles
_MOST_VARIATION = 2  # SD over mean. A wider lognormal would only pile up at its bound
_KNOTS = np.linspace(-4, 4, 33)


def _spread_within(
    support: Support, mean: np.ndarray, sd: np.ndarray, least: np.ndarray
) -> Quantiles:
    """Return a lognormal that starts at the nearer bound, and has its mean `least` or more away.

    A wide Gaussian would be cut off at the bound, and its mean would then grow with its width.
    """
    from scipy.special import ndtr

    is_low = mean - support.low <= support.high - mean
    bound, side = np.where(is_low, support.low, support.high), np.where(is_low, 1, -1)
    distance = np.maximum(side * (mean - bound), np.maximum(least, TINY))
    width = np.sqrt(np.log1p((np.minimum(sd, _MOST_VARIATION * distance) / distance) ** 2))
    factors = np.exp(width * _KNOTS[:, None] - width**2 / 2)
    return Quantiles(ndtr(_KNOTS), bound + side * distance * factors)


def _widened(
    parts: Sequence[Predictive], target: Target, target_sd: float, distances: np.ndarray
) -> list[tuple[np.ndarray, Predictive]]:
    """Return the parts' mixture and a wider distribution, each with its weight by row.

    The wider one fills the gaps between the parts, and takes over far from the training range.
    """
    mixed, extra = blend(parts, np.full(len(parts), 1 / len(parts))), target_sd * distances
    mixed = from_stored(mixed.stored(None, _SUMMARISED))
    between, sd = np.var([part.mean for part in parts], axis=0), np.maximum(mixed.sd, TINY)
    weights = np.maximum(between / 2 / sd**2, extra**2 / (extra**2 + sd**2)).clip(TINY, 1 - 1e-9)
    wide = np.sqrt(np.where(np.isfinite(sd), sd, 0) ** 2 + _NEW_SPREAD * between + extra**2)
    wider: Predictive = Normal(mixed.mean, wide)
    if target.support != REAL:
        least = np.minimum(np.minimum(extra, target_sd), np.ptp(target.support[:2])) / 2
        wider = _spread_within(target.support, target.constrained(mixed).mean, wide, least)
    if mixed.sd_parts:
        noise = np.minimum(mixed.sd_parts[1], wider.sd)
        wider.with_moments(wider.mean, wider.sd, [np.sqrt(wider.sd**2 - noise**2), noise])
    return [(1 - weights, mixed), (weights, wider)]


class Doubts:
    """Finds the rows that are unlike a table's training rows. Other datasets have none."""

    def __init__(self, encoder: Encoder | None) -> None:
        self._encoding = encoder if isinstance(encoder, Encoding) and encoder.has_doubts else None

    @cached_property
    def _ranges(self) -> np.ndarray:
        """Each number's place among the inputs, and the ends of its training range there."""
        own = self._encoding
        found = [
            [column.inputs.start, *(np.array([each.low, each.high]) - each.mean) / each.scale]
            for each, column in (zip(own.features, own.columns, strict=True) if own else ())
            if isinstance(each, Scaler) and each.scale
        ]
        return np.reshape(found, (-1, 3)).T

    def _distances(self, x: np.ndarray) -> np.ndarray:
        """Return by how many SDs each row's farthest number lies beyond the trusted range."""
        places, low, high = self._ranges
        beyond = np.abs(x[:, places.astype(int)] - (low + high) / 2) - (0.5 + _FREE) * (high - low)
        unit = np.maximum(1, (high - low) / 6)  # a rare value's SD is tiny
        return np.fmax.reduce(beyond / unit, axis=1, initial=0)

    def marks(self, x: np.ndarray) -> np.ndarray:
        """Mark the rows that a method's own prediction would be too sure of."""
        if not self._encoding:
            return np.zeros(len(x), bool)
        return np.isnan(x).any(axis=1) | (self._distances(x) > 0)

    def filled(self, x: np.ndarray) -> list[np.ndarray]:
        """Return equally likely versions of the rows, with each unknown cell filled in."""
        if not self._encoding or not np.isnan(x).any():
            return [x]
        blocks = [
            np.random.RandomState(index).permutation(each.stand_ins())
            for index, each in enumerate(self._encoding.features)
        ]
        return [np.where(np.isnan(x), row, x) for row in np.hstack(blocks)]

    def decoded(
        self,
        runner: Runner,
        target: Target,
        x: np.ndarray,
        first_row: int,
        sd: float,
        alike: bool = False,
    ) -> Predictive:
        """Predict a chunk in the target's own units, in which the training rows have this `sd`.

        With `alike`, a chunk without doubtful rows is stored in the same form as one with them.
        """
        marks = self.marks(x)
        is_plain = not (marks.any() or alike)

        def method(rows: np.ndarray) -> Any:
            found = runner.predict_chunk(rows, first_row)
            with runner.blamed(runner.method.predict):
                keeps_kind = is_plain or isinstance(found, Probabilities)
                return target.decode(found if keeps_kind else with_cdf(found))

        if is_plain:
            return method(x)
        plain, doubtful = np.flatnonzero(~marks), np.flatnonzero(marks)
        sure = [method(x[plain])] if len(plain) else []
        parts = [method(rows) for rows in self.filled(x[doubtful])] if len(doubtful) else []
        distances = self._distances(x[doubtful])
        if isinstance(first := [*sure, *parts][0], Probabilities):
            members = np.empty((len(first.members), len(x), first.mean.shape[1]))
            members[:, plain] = first.members if sure else 0
            if parts:
                mixed = np.mean([np.exp(part.members.astype(float)) for part in parts], axis=0)
                kept = 1 / (1 + distances[:, None] ** 2)  # the rest goes to all classes alike
                members[:, doubtful] = np.log(
                    np.maximum(kept * mixed + (1 - kept) / mixed.shape[2], TINY)
                )
            return Probabilities(members, logs=True)
        pieces = [(plain, np.ones(len(plain)), with_cdf(part)) for part in sure]
        if not sure:  # with next to no weight, so that a method without a density gains none here
            pieces = [(doubtful, np.full(len(x), TINY), with_cdf(first))]
        if parts:
            widened = _widened([with_cdf(part) for part in parts], target, sd, distances)
            pieces += [(doubtful, weights, part) for weights, part in widened]
        return Patchwork(len(x), pieces)
