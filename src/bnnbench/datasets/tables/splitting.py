"""A user's table as a kind of dataset: its splits, encoded by the training rows alone."""

from pathlib import Path

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.errors import TableError
from bnnbench.core.holdouts import Ties
from bnnbench.core.specs import Size, TableDataset
from bnnbench.core.splits import Split
from bnnbench.core.support import Stated
from bnnbench.datasets.prepared import Prepared, Withheld, withhold
from bnnbench.datasets.tables.encoding import Encoding
from bnnbench.datasets.tables.table import Table, middle_third

# A table's shape is guessed from its size on disk, erring on the large side.
_GUESSED_INPUTS, _BYTES_A_NUMBER = 20, 2


def size(spec: TableDataset) -> Size:
    """Guess the table's size from that of its file."""
    rows = 1 + Path(spec.path).stat().st_size // (_BYTES_A_NUMBER * _GUESSED_INPUTS)
    return Size(rows, rows, _GUESSED_INPUTS)


def build(spec: TableDataset, data_dir: Path, seed: int) -> Table:
    """Read the whole table, which is the same for every seed."""
    from bnnbench.datasets.tables.loading import load_table  # training does without pandas

    return load_table(spec)


def _test_rows(table: Table, usable: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Mark random whole groups, or the latest moments, among the `usable` rows."""
    groups = np.arange(len(table.y)) if table.groups is None else table.groups
    ties = Ties((), table.y, groups, table.times).take(usable)
    # NumPy keeps the legacy generator's stream fixed, so a seed is the same split everywhere.
    _, held = ties.hold_out(share, np.random.RandomState(seed))
    return np.isin(np.arange(len(table.y)), usable[held])


def _masks(table: Table, spec: TableDataset, seed: int) -> Arrays:
    if not spec.test_fraction:
        return {"train": np.ones(len(table.y), bool)}
    in_gap = middle_third(table, spec.gap, spec.path) if spec.gap else np.zeros(len(table.y), bool)
    is_test = table.is_test
    if is_test is None:
        is_test = _test_rows(table, np.flatnonzero(~in_gap), spec.test_fraction, seed)
    masks = {"train": ~is_test & ~in_gap, "in_domain": is_test & ~in_gap}
    return masks | ({"out_of_domain": in_gap} if spec.gap else {})


def prepare(
    table: Table,
    spec: TableDataset,
    seed: int,
    shares: Withheld = Withheld(),
) -> Prepared:
    """Split into `train`, `in_domain` and, with a gap, `out_of_domain`, in the file's order.

    With a `test_fraction` of 0, every row is in `train`.
    """
    masks = _masks(table, spec, seed)
    if np.unique(table.y[masks["train"]]).size < 2:
        raise TableError(
            f"{spec.path}, column {table.target!r}: the target is the same in all training rows of "
            f"seed {seed}, so there is nothing to learn. Lower `test_fraction`, or add rows."
        )
    rows = {name: np.flatnonzero(mask) for name, mask in masks.items()}
    fills = spec.missing == "median"
    return standardised(table, rows, seed, shares, fills, spec.one_hot_up_to, spec.support)


def standardised(
    table: Table,
    rows: Arrays,
    seed: int,
    shares: Withheld,
    fills_missing: bool = False,
    one_hot_up_to: int | None = None,
    support: Stated = "real",
) -> Prepared:
    """Return the splits with these rows, scaled and encoded by those that are left to train on."""
    target, columns = table.unscaled_target, [feature.values for feature in table.features]
    ties = Ties(columns, table.y, table.groups, table.times, target.strata(table.y))
    rows = withhold(rows, ties, seed, shares)
    train = rows["train"]
    if not np.ptp(table.y[train]) and target.has_sigma:
        raise TableError(
            f"{table.target!r} is the same in all training rows of seed {seed}, so there is "
            "nothing to learn. Hold out fewer rows, or add some."
        )
    encoding = Encoding.fit(table, train, fills_missing)
    encoding, out_of_fold = encoding.with_effects(table, train, one_hot_up_to)
    x = encoding.encode(table.features)
    for index, inputs in out_of_fold.items():
        x[train, encoding.columns[index].inputs] = inputs
    return Prepared(
        {name: Split(x[chosen], table.y[chosen]) for name, chosen in rows.items()},
        {name: table.file_rows[chosen] for name, chosen in rows.items()},
        target.scaled_to(table.y[train]).observed(table.y[train], support),
        encoding.to_dict(),
        dict(table.notes),
        encoding.columns,
        ties.take(train),
    )
