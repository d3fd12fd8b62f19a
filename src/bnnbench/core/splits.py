"""A dataset in memory."""

from typing import Any, NamedTuple

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.errors import UserError

Scores = dict[str, dict[str, float]]  # split -> metric -> value
FEWEST_CALIBRATION_ROWS = 19
WHOLE_RUN = ""  # the split under which metrics of the run as a whole are kept
STANDARD_SETTINGS = ("dataset", "method", "architecture", "sigma_spec")
FIXED_COLUMNS = ("model", *STANDARD_SETTINGS, "seed", "split", "metric", "value")  # of metrics.csv


class Split(NamedTuple):
    x: np.ndarray  # (rows, inputs)
    y: np.ndarray  # (rows,)


Splits = dict[str, Split]


class Column(NamedTuple):
    """One column of a table, and the inputs that a method gets for it."""

    name: str
    kind: str  # "number", "date" or "category"
    inputs: slice
    fill: float | None = None  # the input that a missing number gets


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


def latest(times: np.ndarray, fraction: float) -> np.ndarray:
    """Mark the latest whole moments that come nearest to `fraction` of the rows: some, not all."""
    moments, sizes = np.unique(times, return_counts=True)
    if len(moments) < 2:
        raise UserError(
            "The training rows all have the same time, so no later ones can be held out. Lower "
            "`test_fraction`, or set `time` to a finer column."
        )
    earlier = np.cumsum(sizes)[:-1]
    return times > moments[np.abs(earlier - (1 - fraction) * len(times)).argmin()]


def _drawn(
    train: np.ndarray, share: float, seed: list[int], groups: np.ndarray | None
) -> np.ndarray:
    labels = train if groups is None else groups[train]
    if len(np.unique(labels)) < 2:
        raise UserError(
            f"The training rows of seed {seed[0]} are all one group, so none can be held out. "
            "Lower `test_fraction`, or use more groups."
        )
    return draw_groups(labels, share, seed)


def hold_out(
    rows: Arrays,
    seed: int,
    held_out: float | None,
    calibration: float | None = None,
    groups: np.ndarray | None = None,
    times: np.ndarray | None = None,
) -> Arrays:
    """Each split's row numbers, after these shares leave `train`. Targets play no part.

    A candidate has only `train` and `validation`. Each use of the seed has a stream of its own.
    With `times`, the latest rows leave, whatever the seed.
    """

    def leaving(share: float, stream: int) -> np.ndarray:
        if times is not None:
            return latest(times[train], share)
        return _drawn(train, share, [seed, stream], groups)

    train = rows["train"]
    if calibration:
        is_held = leaving(calibration, 2)
        if is_held.sum() < FEWEST_CALIBRATION_ROWS:
            raise UserError(
                f"calibration_fraction = {calibration} leaves {is_held.sum()} rows of seed {seed}, "
                f"and a conformal 95% interval needs {FEWEST_CALIBRATION_ROWS}. Raise it, or add "
                "rows."
            )
        rows = rows | {"train": train[~is_held], "calibration": train[is_held]}
        train = rows["train"]
    if not held_out:
        return rows
    is_held = leaving(held_out, 1)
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


def as_they_are(
    splits: Splits, seed: int, held_out: float | None, calibration: float | None = None
) -> Prepared:
    """For splits that need no scaling."""
    whole = {name: np.arange(len(split.y)) for name, split in splits.items()}
    rows, (x, y) = hold_out(whole, seed, held_out, calibration), splits["train"]
    parts = {n: splits[n] if c is whole.get(n) else Split(x[c], y[c]) for n, c in rows.items()}
    return Prepared(parts, rows)
