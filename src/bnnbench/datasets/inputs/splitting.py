"""A user's table as a kind of dataset: its splits, encoded by the training rows alone."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.errors import TableError
from bnnbench.core.holdouts import Ties
from bnnbench.core.specs import Size, TableDataset
from bnnbench.core.splits import Split
from bnnbench.datasets.inputs.encoding import Encoding
from bnnbench.datasets.prepared import Prepared, Withheld, withhold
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


def _ties(table: Table, is_random: bool = False) -> Ties:
    groups = np.arange(len(table.y)) if is_random else table.groups
    columns, strata = [f.values for f in table.features], table.unscaled_target.strata(table.y)
    return Ties(columns, table.y, groups, table.times, strata)


def _rows(table: Table, spec: TableDataset, seed: int) -> Arrays:
    every = np.arange(len(table.y))
    if not spec.test_fraction:
        return {"train": every}
    if table.is_test is not None:
        return {"train": every[~table.is_test], "in_domain": every[table.is_test]}
    in_gap = middle_third(table, spec.gap, spec.path) if spec.gap else every < 0
    usable = every[~in_gap]
    train, test = _ties(table, bool(spec.split)).take(usable).split(spec.test_fraction, seed)
    rows = {"train": usable[np.sort(train)], "in_domain": usable[np.sort(test)]}
    return rows | ({"out_of_domain": every[in_gap]} if spec.gap else {})


def prepare(
    table: Table,
    spec: TableDataset,
    seed: int,
    shares: Withheld = Withheld(),
) -> Prepared:
    """Split into `train`, `in_domain` and, with a gap, `out_of_domain`, in the file's order.

    With a `test_fraction` of 0, every row is in `train`.
    """
    rows = _rows(table, spec, seed)
    if np.unique(table.y[rows["train"]]).size < 2:
        raise TableError(
            f"{spec.path}, column {table.target!r}: the target is the same in all training rows of "
            f"seed {seed}, so there is nothing to learn. Lower `test_fraction`, or add rows."
        )
    return standardised(table, rows, seed, shares, spec)


def standardised(
    table: Table, rows: Arrays, seed: int, shares: Withheld, spec: TableDataset | None = None
) -> Prepared:
    """Return the splits with these rows, scaled and encoded by those that are left to train on.

    A benchmark has no `spec`, and its methods' predictions stay as they are.
    """
    target, ties = table.unscaled_target, _ties(table, bool(spec and spec.split))
    rows = withhold(rows, ties, seed, shares)
    train = rows["train"]
    if not np.ptp(table.y[train]) and target.has_sigma:
        raise TableError(
            f"{table.target!r} is the same in all training rows of seed {seed}, so there is "
            "nothing to learn. Hold out fewer rows, or add some."
        )
    encoding = Encoding.fit(table, train, bool(spec and spec.missing == "median"))
    encoding = replace(encoding, has_doubts=bool(spec))
    encoding, out_of_fold = encoding.with_effects(
        table, train, spec.one_hot_up_to if spec else None
    )
    x = encoding.encode(table.features)
    for index, inputs in out_of_fold.items():
        x[train, encoding.columns[index].inputs] = inputs
    return Prepared(
        {name: Split(x[chosen], table.y[chosen]) for name, chosen in rows.items()},
        {name: table.file_rows[chosen] for name, chosen in rows.items()},
        target.scaled_to(table.y[train]).observed(table.y[train], spec.support if spec else "real"),
        encoding.to_dict(),
        dict(table.notes),
        encoding.columns,
        ties.take(train),
    )
