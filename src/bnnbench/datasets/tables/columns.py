"""Deciding what a column is: numbers, dates, labels, or an identifier that measures nothing."""

import re
import unicodedata
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnnbench.core.errors import TableError
from bnnbench.datasets.inputs.dependence import FEWEST_GROUPS, names_a_time, names_an_identifier
from bnnbench.datasets.tables.dates import looks_like_dates, read_dates
from bnnbench.datasets.tables.names import fold, positional_name
from bnnbench.datasets.tables.numbers import looks_numeric, read_numbers
from bnnbench.datasets.tables.sheet import MISSING, Sheet, text_of
from bnnbench.datasets.tables.table import MISSING_CODE, Feature, Kind

_INDEX_NAME = re.compile(r"(?i)index|idx|row|rownames|no\.?|nr\.?|#")
_MEASURE = re.compile(
    r"(?i)(.*[\W_])?(x|age|rank|count|dose|depth|length|size|day|year)s?([\W_].*)?"
)
_KEEP = "list it under `features` to use it"
_KEEP_LABELS = "list it under `categorical` to use it"
_RARE_SPELLING = 0.1  # of the usual one's rows


class LeftOut(NamedTuple):
    """A column that is no feature. An identifier keeps its labels, as they may tie rows."""

    reason: str
    labels: Feature | None = None
    is_usable: bool = True  # if there is no other


def read_feature(sheet: Sheet, name: str, kind: Kind, style: str | None = None) -> Feature:
    """Read a column as a kind that is already decided. A cell that does not fit is refused."""
    if kind != "category":
        return (read_dates if kind == "date" else read_numbers)(sheet, name, style)
    codes, spellings = pd.factorize(text_of(sheet.column(name)))
    labels = [_label(spelling) for spelling in spellings.tolist()]
    # Sorted, so that the rows' order does not matter.
    levels = tuple(sorted(set(labels) - set(MISSING).difference(sheet.not_missing)))
    return Feature(name, "category", recode(labels, levels)[codes], levels)


def infer_feature(
    sheet: Sheet, name: str, positions: np.ndarray, wanted: bool
) -> Feature | LeftOut:
    """Return a column as a feature or, unless it is `wanted`, the reason to leave it out.

    `positions` counts the sheet's rows from zero, as they were before any was dropped.
    """
    cells, may_identify = sheet.column(name), not wanted and names_an_identifier(name)
    if looks_like_dates(cells, names_a_time(name)):
        try:
            return read_dates(sheet, name)
        except TableError as error:
            if wanted:
                raise
            return LeftOut(
                f"dates, but {str(error).partition(f'{name!r}: ')[2].rstrip('.')}", is_usable=False
            )
    if looks_numeric(cells):
        fix = "If the column holds labels, list it under `categorical` or `drop`."
        feature = read_numbers(sheet, name, fix=fix)
        if feature.missing.all():
            if wanted:
                raise sheet.error(name, "it is empty. Leave it out.")
            return LeftOut("empty", is_usable=False)
        if not wanted and _numbers_rows(sheet, feature, positions):
            return LeftOut(f"row numbers; {_KEEP}")
        if not may_identify or (feature.values[~feature.missing] % 1).any():
            return feature.without_codes(sheet.not_missing)
    feature = read_labels(sheet, name)
    values, rows = len(feature.levels), int((~feature.missing).sum())
    if (may_identify and values >= FEWEST_GROUPS) or (not wanted and values > max(2, rows / 2)):
        what = "identifiers" if may_identify else "identifiers or free text"
        reason = f"{what}, with {values:,} different values in {rows:,} rows; {_KEEP_LABELS}"
        return LeftOut(reason, feature)
    return feature


def _numbers_rows(sheet: Sheet, feature: Feature, positions: np.ndarray) -> bool:
    """Whether numbers only count the rows, or did before some rows were taken out."""
    if any(np.array_equal(feature.values, positions + first) for first in (0, 1)):
        return not (names_a_time(feature.name) or _MEASURE.fullmatch(feature.name))
    is_unnamed = sheet.has_header and feature.name in (positional_name(0), "Unnamed: 0")
    is_index = _INDEX_NAME.fullmatch(feature.name) and pd.Index(feature.values).is_unique
    are_years = not is_unnamed and ((feature.values > 1500) & (feature.values < 2100)).all()
    return bool(is_unnamed or is_index) and not (are_years or (feature.values % 1).any())


def read_labels(sheet: Sheet, name: str) -> Feature:
    """Read a column of labels, in which North and north. are one, under the commoner spelling.

    Letter case has a meaning in genotypes such as Bb, and may have one in one or two letters.
    """
    feature = read_feature(sheet, name, "category")
    codes = Counter(feature.values[~feature.missing].tolist())
    rows = Counter({level: codes[code] for code, level in enumerate(feature.levels)})
    usual, merged = dict[str, str](), {}
    for level, times in rows.most_common():
        first = usual.setdefault(key := fold(level).removesuffix("."), level)
        is_slip = len(key) > 2 or key == "no" or times <= _RARE_SPELLING * rows[first]
        if first != level and is_slip and not re.fullmatch(r"(([a-z])[/ ]?\2+\W?)+", key):
            merged[level] = first
    levels = tuple(level for level in feature.levels if level not in merged)
    values = recode([*(merged.get(label, label) for label in feature.levels), ""], levels)
    return replace(feature, values=values[feature.values], levels=levels, read_as=merged)


def recode(labels: list[str], levels: tuple[str, ...]) -> np.ndarray:
    """Return each label's position in `levels`, or the code of a missing value."""
    positions = {level: i for i, level in enumerate(levels)}
    return np.array([positions.get(label, MISSING_CODE) for label in labels], np.int32)


def _label(text: str) -> str:
    """Undo what depends only on the program that saved the file: TRUE or True, 3 or 3.0."""
    if text.lower() in ("true", "false"):
        return text.lower()
    return " ".join(unicodedata.normalize("NFC", re.sub(r"^(-?\d+)\.0$", r"\1", text)).split())
