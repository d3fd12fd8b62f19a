"""A dataset in memory."""

from typing import Any, NamedTuple

import numpy as np

from bnnbench.core.errors import UserError

Arrays = dict[str, np.ndarray]
Scores = dict[str, dict[str, float]]  # split -> metric -> value
WHOLE_RUN = ""  # the split under which metrics of the run as a whole are kept
STANDARD_SETTINGS = ("dataset", "method", "architecture", "sigma_spec")
FIXED_COLUMNS = ("model", *STANDARD_SETTINGS, "seed", "split", "metric", "value")  # of metrics.csv


class Split(NamedTuple):
    x: np.ndarray  # (rows, inputs)
    y: np.ndarray  # (rows,)


Splits = dict[str, Split]


class ReadySplits(NamedTuple):
    """A dataset that comes split, as opposed to a table that each seed splits anew."""

    splits: Splits
    encoding: dict[str, Any] | None = None


def draw_groups(groups: np.ndarray, fraction: float, seed: int | list[int]) -> np.ndarray:
    """Mark random whole groups that come nearest to `fraction` of the rows: some, but not all."""
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    # NumPy keeps the legacy generator's stream fixed, so a seed is the same split everywhere.
    order = np.random.RandomState(seed).permutation(len(sizes))
    totals = np.cumsum(sizes[order])[:-1]
    drawn = order[: 1 + np.abs(totals - fraction * len(groups)).argmin()]
    return np.isin(members, drawn)


def hold_out(
    train: np.ndarray, share: float, seed: int, groups: np.ndarray | None = None
) -> Arrays:
    """A candidate's rows, from the numbers of the training rows. Targets play no part."""
    labels = train if groups is None else groups[train]
    if len(np.unique(labels)) < 2:
        raise UserError(
            f"The training rows of seed {seed} are all one group, so none can be held out to "
            "choose among candidates. Lower `test_fraction`, or use more groups."
        )
    is_held = draw_groups(labels, share, [seed, 1])  # not the stream that drew the test rows
    return {"train": train[~is_held], "validation": train[is_held]}


class TargetScale(NamedTuple):
    """Methods see (y − mean) / sd. Synthetic data keeps its own units, as in the thesis."""

    mean: float = 0.0
    sd: float = 1.0

    def apply(self, y: np.ndarray) -> np.ndarray:
        """Class labels, which have no scale, keep their type."""
        return y if self == (0, 1) else (y - self.mean) / self.sd


class Prepared(NamedTuple):
    """One run's rows: inputs as its method sees them, and targets in their own units."""

    splits: Splits
    rows: Arrays  # by split: where each row stands in its source
    scale: TargetScale = TargetScale()
    encoding: dict[str, Any] | None = None  # how raw columns became inputs
    notes: dict[str, Any] | None = None  # what was done to each of them


def as_they_are(splits: Splits, seed: int, held_out: float | None) -> Prepared:
    """For splits that need no scaling."""
    rows = {name: np.arange(len(split.y)) for name, split in splits.items()}
    if held_out:
        (x, y), rows = splits["train"], hold_out(rows["train"], held_out, seed)
        splits = {name: Split(x[chosen], y[chosen]) for name, chosen in rows.items()}
    return Prepared(splits, rows)
