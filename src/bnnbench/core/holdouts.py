"""Holding out rows so that those which are kept give nothing away about them.

Rows are tied into *units* that stay on one side: a group, a moment in time, or the copies of one
row. The units are put in an order, and a hold-out or a fold is a stretch of that order.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

Random = np.random.Generator | np.random.RandomState
Parts = tuple[np.ndarray, np.ndarray]  # the numbers of the rows that are kept, and of those held

_BEYOND_CHANCE = 4  # copies count as such if they are this many times those of shuffled columns
_MOST_TESTED = 0.6  # the share of the rows that the origins of a split by time may test in all
_FEWEST_A_WINDOW = 20  # rows after an origin, for there to be several


def _hashes(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Return a 64-bit number for each row, which is the same for equal rows."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for values in columns:
        hashes ^= (values.astype(float) + 0.0).view(np.uint64)  # adding 0 makes −0 into 0
        hashes = (hashes ^ hashes >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
    return hashes


def _copies(columns: Sequence[np.ndarray], y: np.ndarray) -> np.ndarray:
    """Return the number of each row's first copy, which for most rows is their own.

    Equal inputs with several targets are repeated measurements, and not copies.
    """
    _, firsts, inputs = np.unique(_hashes(columns), return_index=True, return_inverse=True)
    own, first = np.arange(len(y)), firsts[inputs]
    first = np.where(np.bincount(inputs, y != y[first])[inputs] > 0, own, first)
    if copies := (first != own).sum():
        random = np.random.default_rng(0)
        shuffled = _hashes([random.permutation(values) for values in (*columns, y)])
        if copies > _BEYOND_CHANCE * (1 + len(y) - len(np.unique(shuffled))):
            return first
    return own


@dataclass(frozen=True, eq=False)
class Ties:
    """How some rows depend on each other. Copies are looked for only without groups or times."""

    columns: Sequence[np.ndarray]
    y: np.ndarray
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    strata: np.ndarray | None = None  # each code keeps its share of the rows on both sides

    def take(self, rows: np.ndarray) -> "Ties":
        """Return the ties among some of the rows."""
        codes = (None if v is None else v[rows] for v in (self.groups, self.times, self.strata))
        return Ties([values[rows] for values in self.columns], self.y[rows], *codes)

    @cached_property
    def _units(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each unit's first row, each row's unit, and each unit's size."""
        codes = self.groups if self.times is None else -self.times
        if codes is None:
            codes = _copies(self.columns, self.y)
        return np.unique(codes, return_index=True, return_inverse=True, return_counts=True)[1:]

    @property
    def units(self) -> np.ndarray:
        """Each row's unit, as a number from 0."""
        return self._units[1]

    @property
    def unit_count(self) -> int:
        return len(self._units[0])

    def _ordered(self, random: Random) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows unit by unit, and the places among them where one unit ends.

        The latest moments come first. Other units come in a random order, with each stratum spread
        evenly through it. Rows that are all one unit can only be taken one by one.
        """
        firsts, units, sizes = self._units
        if len(sizes) < 2:
            return random.permutation(len(units)), np.arange(1, len(units))
        order = np.arange(len(sizes)) if self.times is not None else random.permutation(len(sizes))
        if self.strata is not None and self.times is None:
            strata, places = self.strata[firsts[order]], np.zeros(len(order))
            for own in (strata == code for code in np.unique(strata)):
                rows = sizes[order[own]]
                places[own] = (rows.cumsum() - rows / 2) / rows.sum()
            order = order[places.argsort(kind="stable")]
        return order.argsort()[units].argsort(kind="stable"), sizes[order].cumsum()[:-1]

    def hold_out(self, share: float, random: Random) -> Parts:
        """Hold out the units that come nearest to `share` of the rows: some, but not all.

        A single row is both kept and held.
        """
        rows, ends = self._ordered(random)
        if not len(ends):
            return rows, rows
        end = ends[np.abs(ends - share * len(rows)).argmin()]
        return rows[end:], rows[:end]

    def folds(self, count: int, random: Random) -> list[Parts]:
        """Hold out each row once, in `count` folds of about equal size, or one for each unit."""
        rows, ends = self._ordered(random)
        if not len(ends):
            return [(rows, rows)]
        cuts, start = [], 0
        for left in range(min(count, len(ends) + 1), 1, -1):
            allowed = ends[ends > start]
            allowed = allowed[: len(allowed) - left + 2]  # each later fold needs a unit
            start = allowed[np.abs(allowed - start - (len(rows) - start) / left).argmin()]
            cuts.append(start)
        return [(np.setdiff1d(rows, held), held) for held in np.split(rows, cuts)]

    def turns(self, share: float) -> int:
        """Return how many seeds of `split` in a row test different rows."""
        if self.times is not None:
            count = max(int(_MOST_TESTED / share + 1e-9), 1)
            has_enough = share * len(self.y) >= _FEWEST_A_WINDOW and share * self.unit_count >= 2
            return count if has_enough else 1
        count = round(1 / share)
        return count if abs(count * share - 1) < 0.02 and count <= self.unit_count else 1

    def split(self, share: float, seed: int) -> Parts:
        """Return a seed's training rows and its test rows, which are about `share` of all.

        If the share is 1/k, each k seeds are the folds of a cross-validation. With times, seed 0
        tests the latest rows, and the next seeds go back to earlier origins.
        """
        count = self.turns(share)
        # NumPy keeps the legacy generator's stream fixed, so a seed is the same split everywhere.
        turn, random = seed % count, np.random.RandomState(seed // count)
        if self.times is None:
            return self.folds(count, random)[turn] if count > 1 else self.hold_out(share, random)
        kept = held = np.arange(len(self.y))
        for _ in range(turn + 1):
            parts = self.take(kept).hold_out(share * len(self.y) / len(kept), random)
            kept, held = (kept[part] for part in parts)
        return kept, held
