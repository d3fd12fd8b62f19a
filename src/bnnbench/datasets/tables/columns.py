"""The rules that decide what kind of feature a column is, or that it is none."""

import re

import numpy as np

from bnnbench.datasets.tables.categories import read_categories, refuse_near_duplicates
from bnnbench.datasets.tables.dates import looks_like_dates, read_dates
from bnnbench.datasets.tables.limits import MOST_LEVELS
from bnnbench.datasets.tables.names import positional_name
from bnnbench.datasets.tables.numbers import looks_numeric, read_numbers
from bnnbench.datasets.tables.sheet import Sheet
from bnnbench.datasets.tables.table import Feature, Kind, TableError

_DATE_WORDS = {"date", "datetime", "timestamp"}
_INDEX_NAME = re.compile(r"(?i)index|idx|row|no\.?|nr\.?|#")
_SMALLEST_SERIAL_DATE = 10_000  # 1927, in a spreadsheet's count of days
_KEEP = "list it under `features` to use it"


def read_feature(sheet: Sheet, name: str, kind: Kind) -> Feature:
    if kind == "category":
        return read_categories(sheet, name)
    return Feature(name, kind, (read_dates if kind == "date" else read_numbers)(sheet, name))


def infer_feature(sheet: Sheet, name: str, positions: np.ndarray, wanted: bool) -> Feature | str:
    """The column as a feature, or the reason to leave it out. A `wanted` one is never left out.

    `positions` counts the sheet's rows from zero, as they were before any was dropped.
    """
    cells = sheet.cells[name]
    if looks_like_dates(cells):
        return read_feature(sheet, name, "date") if wanted else f"dates or times; {_KEEP}"
    if looks_numeric(cells):
        fix = "If the column holds labels, list it under `categorical` or `drop`."
        feature = Feature(name, "number", read_numbers(sheet, name, fix))
        if feature.missing.all():
            if wanted:
                raise TableError(f"{sheet.source}, column {name!r}: it is empty. Leave it out.")
            return "empty"
        reason = None if wanted else _bookkeeping(sheet, feature, positions)
        return f"{reason}; {_KEEP}" if reason else feature
    feature = read_categories(sheet, name)
    present = int((~feature.missing).sum())
    if not wanted and len(feature.levels) > max(2, present / 2):
        return (
            f"identifiers or free text, with {len(feature.levels):,} different values in "
            f"{present:,} rows; list it under `categorical` to use it"
        )
    refuse_near_duplicates(sheet, feature)
    return feature


def check_levels(sheet: Sheet, feature: Feature) -> None:
    if len(feature.levels) > MOST_LEVELS:
        raise TableError(
            f"{sheet.source}, column {feature.name!r}: it has {len(feature.levels):,} categories, "
            f"and the limit is {MOST_LEVELS:,}. Merge the rare ones, or list it under `drop`."
        )


def _bookkeeping(sheet: Sheet, feature: Feature, positions: np.ndarray) -> str | None:
    """What a column's numbers are, if they label the rows and measure nothing."""
    values = feature.values[~feature.missing]
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", feature.name).lower())
    if _DATE_WORDS.intersection(words[-1:]) and values.min() >= _SMALLEST_SERIAL_DATE:
        return "dates written as numbers"
    if (values != np.round(values)).any():
        return None
    if any(np.array_equal(feature.values, positions + first) for first in (0, 1)):
        return "row numbers"
    unnamed = sheet.has_header and feature.name in (positional_name(0), "Unnamed: 0")
    is_index = _INDEX_NAME.fullmatch(feature.name) and np.unique(values).size == values.size
    if unnamed or is_index or words[-1:] == ["id"]:
        return "identifiers"
    return None
