"""A table from the frame and the target that an estimator is given."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bnnbench.core.errors import TableError
from bnnbench.datasets.inputs.dependence import Dependence, names_an_identifier, tied
from bnnbench.datasets.tables.choosing import choose_features, rewritten
from bnnbench.datasets.tables.columns import read_feature
from bnnbench.datasets.tables.frames import declared_labels
from bnnbench.datasets.tables.layout import refuse_duplicates
from bnnbench.datasets.tables.sheet import Sheet, check_size, holds_numbers
from bnnbench.datasets.tables.table import Table

SOURCE = "X"


def with_features(table: Table, frame: pd.DataFrame, has_types: bool, groups: Any) -> Table:
    """Give a table a frame's columns, and their dependence unless `groups` states it.

    The user chose the columns, so row numbers are features. With `has_types`, a column of text
    stays text even if it is all digits.
    """
    refuse_duplicates(SOURCE, list(frame.columns))
    check_size(SOURCE, *frame.shape)
    numbers = (name for name, cells in frame.items() if holds_numbers(cells) and cells.count())
    wanted = {name for name in numbers if not names_an_identifier(name)}
    sheet = Sheet(SOURCE, frame, usually_points=True, not_missing=("NA",))
    try:
        labelled = declared_labels(frame, has_types)
        choice = choose_features(sheet, np.arange(len(frame)), labelled, wanted)
    except TableError as error:
        raise TableError(_in_terms_of_frames(str(error))) from None
    tie = choice.dependence(table.y, sheet) if groups is None else _groups(groups, len(frame))
    choice = choice.split_by(tie)
    lines = [f"The column {n!r} is left out, as {c.reason}." for n, c in choice.left_out.items()]
    if tie and tie.remark and tie.column:
        lines.append(f"Rows are held out by {tie.role}, as {tie.remark}. `groups` overrides this.")
    for line in (*lines, *rewritten(choice.features)):
        warnings.warn(_in_terms_of_frames(line), stacklevel=4)
    return tied(replace(table, features=choice.features), tie)


def _in_terms_of_frames(message: str) -> str:
    """Reword a reader's advice about a dataset's keys as advice about a frame's types."""
    for key, advice in (
        ("list it under `categorical` or `drop`", "give it the dtype 'category', or drop it"),
        ("list the column under `categorical`", "give the column the dtype 'category'"),
        ("list it under `categorical`", "give it the dtype 'category'"),
        ("list it under `missing_codes`", "make it NaN"),
        (" If that is a real value, list it under `not_missing`.", ""),
        ("Set `date_order` to dmy, mdy or ymd", "Convert it with pd.to_datetime"),
    ):
        message = message.replace(key, advice)
    return message


def _groups(groups: Any, rows: int) -> Dependence:
    """Return a code for each row's group, as the same column would get in a file."""
    labels = np.asarray(groups)
    if labels.shape != (rows,):
        raise TableError(f"groups has the shape {labels.shape}. Give one for each of {rows} rows.")
    sheet = Sheet("groups", pd.DataFrame({"groups": labels}))
    feature = read_feature(sheet, "groups", "category")
    sheet.refuse("groups", feature.missing, "names no group. Fill it in, or leave the row out.")
    if len(feature.levels) < 2:
        raise TableError("All rows are in one group, so none could be held out. Leave groups out.")
    return Dependence("group", feature.values, None)
