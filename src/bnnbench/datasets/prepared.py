"""The rows of one fit, ready for its method, and the shares that are withheld from training."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.errors import UserError
from bnnbench.core.holdouts import Ties
from bnnbench.core.splits import Column, Split, Splits
from bnnbench.targets import Target

FEWEST_CALIBRATION_ROWS = 19
_VALIDATION_STREAM, _CALIBRATION_STREAM = 1, 2  # of the seed's random numbers


class Withheld(NamedTuple):
    """Shares of the training rows that become splits of these names."""

    validation: float | None = None  # a trial has only this split and `train`
    calibration: float | None = None  # it is taken first, so that no trial sees it


class Prepared(NamedTuple):
    splits: Splits  # inputs as the method sees them, and targets in their own units
    rows: Arrays  # by split: where each row stands in its source
    target: Target  # with the scaling of the training rows
    encoding: dict[str, Any] | None = None  # how raw columns became inputs
    notes: dict[str, Any] | None = None  # what was done to each of them
    columns: Sequence[Column] = ()
    ties: Ties | None = None  # among the training rows, if their inputs alone do not show them


def withhold(rows: Arrays, ties: Ties, seed: int, shares: Withheld) -> Arrays:
    """Return each split's row numbers after the shares leave `train`. `ties` covers all rows."""

    def parted(share: float, stream: int) -> list[np.ndarray]:
        own = ties.take(rows["train"])
        if own.unit_count < 2:
            alike = "all one group" if own.times is None else "all of the same time"
            raise UserError(
                f"The training rows of seed {seed} are {alike}, so none can be held out. Lower "
                "`test_fraction`, or use more groups or finer times."
            )
        # NumPy keeps the legacy generator's stream fixed, so a seed is the same split everywhere.
        parts = own.hold_out(share, np.random.RandomState([seed, stream]))
        return [rows["train"][np.sort(part)] for part in parts]

    if shares.calibration:
        kept, held = parted(shares.calibration, _CALIBRATION_STREAM)
        if len(held) < FEWEST_CALIBRATION_ROWS:
            raise UserError(
                f"calibration_fraction = {shares.calibration} leaves {len(held)} rows of seed "
                f"{seed}, and a conformal 95% interval needs {FEWEST_CALIBRATION_ROWS}. Raise it, "
                "or add rows."
            )
        rows = rows | {"train": kept, "calibration": held}
    if shares.validation:
        kept, held = parted(shares.validation, _VALIDATION_STREAM)
        return {"train": kept, "validation": held}
    return rows


def unscaled(splits: Splits, target: Target, seed: int, shares: Withheld) -> Prepared:
    """Prepare splits that a method sees as they are."""
    whole, (x, y) = {name: np.arange(len(s.y)) for name, s in splits.items()}, splits["train"]
    rows = withhold(whole, Ties(list(x.T), y, strata=target.strata(y)), seed, shares)
    parts = {n: splits[n] if c is whole.get(n) else Split(x[c], y[c]) for n, c in rows.items()}
    return Prepared(parts, rows, target)
