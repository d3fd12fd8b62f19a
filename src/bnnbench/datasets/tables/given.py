"""A table from the frame and the target that an estimator is given."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from bnnbench.core.errors import TableError
from bnnbench.datasets.tables.columns import looks_like_dates, read_feature
from bnnbench.datasets.tables.frames import declared_labels, holds_codes
from bnnbench.datasets.tables.layout import refuse_duplicates
from bnnbench.datasets.tables.loading import choose_features
from bnnbench.datasets.tables.numbers import looks_numeric
from bnnbench.datasets.tables.sheet import Sheet, check_size
from bnnbench.datasets.tables.table import Feature

SOURCE = "X"


def given_features(frame: pd.DataFrame, has_types: bool) -> tuple[Feature, ...]:
    """Read a frame's columns. The user chose them, so all numbers and dates are features.

    With `has_types`, a column of text stays text even if it is all digits.
    """
    refuse_duplicates(SOURCE, list(frame.columns))
    check_size(SOURCE, *frame.shape)
    codes = [name for name, cells in frame.items() if has_types and holds_codes(cells)]
    labelled = {*declared_labels(frame), *codes}
    wanted = {
        name
        for name, cells in frame.items()
        if cells.notna().any() and (looks_numeric(cells) or looks_like_dates(cells))
    }
    sheet = Sheet(SOURCE, frame, usually_points=True)
    try:
        features, reasons = choose_features(sheet, np.arange(len(frame)), labelled, wanted)
    except TableError as error:
        raise TableError(_in_terms_of_frames(str(error))) from None
    for name, reason in reasons.items():
        message = f"The column {name!r} is left out, as {_in_terms_of_frames(reason)}."
        warnings.warn(message, stacklevel=4)
    return features


def _in_terms_of_frames(message: str) -> str:
    """Reword a reader's advice about a dataset's keys as advice about a frame's types."""
    for key, advice in (
        ("list it under `categorical` or `drop`", "give it the dtype 'category', or drop it"),
        ("list the column under `categorical`", "give the column the dtype 'category'"),
        ("list it under `categorical`", "give it the dtype 'category'"),
        ("list it under `drop`", "drop it"),
    ):
        message = message.replace(key, advice)
    return message


def given_groups(groups: Any, rows: int) -> np.ndarray:
    """Return a code for each row's group, as the same column would get in a file."""
    labels = np.asarray(groups)
    if labels.shape != (rows,):
        raise TableError(f"groups has the shape {labels.shape}. Give one for each of {rows} rows.")
    sheet = Sheet("groups", pd.DataFrame({"groups": labels}))
    feature = read_feature(sheet, "groups", "category")
    sheet.refuse("groups", feature.missing, "names no group. Fill it in, or leave the row out.")
    if len(feature.levels) < 2:
        raise TableError("All rows are in one group, so none could be held out. Leave groups out.")
    return feature.values
