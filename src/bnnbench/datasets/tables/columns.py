"""Reading a column as dates or labels, and deciding what kind of feature it is, if any."""

import re
import unicodedata

import numpy as np
import pandas as pd

from bnnbench.datasets.tables.names import fold_level, positional_name
from bnnbench.datasets.tables.numbers import MISSING_NUMBER, looks_numeric, read_numbers
from bnnbench.datasets.tables.sheet import MISSING, Sheet, holds_numbers, matches, text_of
from bnnbench.datasets.tables.table import MISSING_CODE, Feature, Kind

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*\.?"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[AaPp][Mm])? ?(?:Z|UTC|[-+]\d\d:?\d\d)?"
_YEAR_FIRST = r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}"
_DAYS = (
    _YEAR_FIRST,
    r"(?:19|20)\d\d-[01]\d",
    r"\d{1,2}[-/.]\d{1,2}[-/.](?:\d\d|\d{4})",
    rf"\d{{1,2}}\.?[- ]{_MONTH}[- ,]+\d{{2,4}}",
    rf"{_MONTH}[- ](?:\d{{1,2}},? )?\d{{2,4}}",
)
_DATE = rf"(?:{'|'.join(_DAYS)})(?:(?:T|,? ){_TIME})?|{_TIME}"
_SAMPLE = 1000
_DATE_WORDS = {"date", "datetime", "timestamp"}
_INDEX_NAME = re.compile(r"(?i)index|idx|row|no\.?|nr\.?|#")
_SMALLEST_SERIAL_DATE = 10_000  # 1927, in a spreadsheet's count of days
_KEEP = "list it under `features` to use it"
_KEEP_APART = "Spell them alike, or list the column under `categorical` to keep them apart."


def read_feature(sheet: Sheet, name: str, kind: Kind) -> Feature:
    """Read a column as a kind that is already decided. A cell that does not fit is refused."""
    if kind == "category":
        return _read_categories(sheet, name)
    return Feature(name, kind, (_read_dates if kind == "date" else read_numbers)(sheet, name))


def infer_feature(sheet: Sheet, name: str, positions: np.ndarray, wanted: bool) -> Feature | str:
    """Return a column as a feature or, unless it is `wanted`, the reason to leave it out.

    `positions` counts the sheet's rows from zero, as they were before any was dropped.
    """
    cells = sheet.column(name)
    if looks_like_dates(cells):
        return read_feature(sheet, name, "date") if wanted else f"dates or times; {_KEEP}"
    if looks_numeric(cells):
        fix = "If the column holds labels, list it under `categorical` or `drop`."
        feature = Feature(name, "number", read_numbers(sheet, name, fix))
        if feature.missing.all():
            if wanted:
                raise sheet.error(name, "it is empty. Leave it out.")
            return "empty"
        reason = None if wanted else _bookkeeping(sheet, feature, positions)
        return f"{reason}; {_KEEP}" if reason else feature
    feature = _read_categories(sheet, name)
    present = int((~feature.missing).sum())
    if not wanted and len(feature.levels) > max(2, present / 2):
        return (
            f"identifiers or free text, with {len(feature.levels):,} different values in "
            f"{present:,} rows; list it under `categorical` to use it"
        )
    refuse_near_duplicates(sheet, feature)
    return feature


def _bookkeeping(sheet: Sheet, feature: Feature, positions: np.ndarray) -> str | None:
    """Name what a column's numbers are, if they only label the rows and measure nothing."""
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


def _read_categories(sheet: Sheet, name: str) -> Feature:
    """Read a column of labels. Its levels are sorted, so the rows' order does not matter."""
    codes, spellings = pd.factorize(text_of(sheet.column(name)))
    labels = [_label(spelling) for spelling in spellings.tolist()]
    levels = tuple(sorted(set(labels).difference(MISSING)))
    return Feature(name, "category", recode(labels, levels)[codes], levels)


def recode(labels: list[str], levels: tuple[str, ...]) -> np.ndarray:
    """Return each label's position in `levels`, or the code of a missing value."""
    positions = {level: i for i, level in enumerate(levels)}
    return np.array([positions.get(label, MISSING_CODE) for label in labels], np.int32)


def refuse_near_duplicates(sheet: Sheet, feature: Feature, fix: str = _KEEP_APART) -> None:
    """Refuse labels such as North and north. They may be one place, or two genotypes."""
    counts = np.bincount(feature.values[~feature.missing], minlength=len(feature.levels))
    commonest: dict[str, str] = {}
    for code in np.argsort(-counts, kind="stable"):
        level = feature.levels[code]
        usual = commonest.setdefault(fold_level(level), level)
        if usual != level:
            problem = f"is nearly the same as {usual!r}. {fix}"
            sheet.refuse(feature.name, feature.values == code, problem)


def _label(text: str) -> str:
    """Undo what depends only on the program that saved the file: TRUE or True, 3 or 3.0."""
    if text.lower() in ("true", "false"):
        return text.lower()
    return " ".join(unicodedata.normalize("NFC", re.sub(r"^(-?\d+)\.0$", r"\1", text)).split())


def looks_like_dates(cells: pd.Series) -> bool:
    """Whether most of a column is written dates or times."""
    if holds_numbers(cells):
        return False
    text = text_of(cells.iloc[:: max(1, len(cells) // _SAMPLE)])
    return bool(2 * matches(text, _DATE).sum() > (~text.isin(MISSING_NUMBER)).sum())


def _read_dates(sheet: Sheet, name: str) -> np.ndarray:
    """Read a column as days since 1970 in UTC, with NaN for a missing value."""
    text = text_of(sheet.column(name))
    year_first = text.where(matches(text, f"{_YEAR_FIRST}(?:[T ].*)?"))
    moments = pd.to_datetime(year_first, format="ISO8601", utc=True, errors="coerce")
    sheet.refuse(
        name,
        moments.isna().to_numpy() & ~text.isin(MISSING_NUMBER).to_numpy(bool),
        "is not a date with the year first, the one order that cannot be misread. "
        "Write dates like 2024-01-31 or 2024-01-31 14:30.",
    )
    since_1970 = moments.dt.tz_localize(None).to_numpy("datetime64[us]") - np.datetime64(0, "us")
    return since_1970 / np.timedelta64(1, "D")
