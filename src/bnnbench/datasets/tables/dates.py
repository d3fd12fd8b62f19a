"""Recognising dates in any common form, and reading those that cannot be mistaken."""

import numpy as np
import pandas as pd

from bnnbench.datasets.tables.numbers import MISSING_NUMBER
from bnnbench.datasets.tables.sheet import Sheet, holds_numbers, matches, text_of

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


def looks_like_dates(cells: pd.Series) -> bool:
    if holds_numbers(cells):
        return False
    text = text_of(cells.iloc[:: max(1, len(cells) // _SAMPLE)])
    return bool(2 * matches(text, _DATE).sum() > (~text.isin(MISSING_NUMBER)).sum())


def read_dates(sheet: Sheet, name: str) -> np.ndarray:
    """A column as days since 1970 in UTC, with NaN for a missing value."""
    text = text_of(sheet.cells[name])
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


def as_datetimes(days: np.ndarray) -> np.ndarray:
    """The inverse of `read_dates`, to the millisecond."""
    return np.round(days * 86_400_000).astype("datetime64[ms]")
