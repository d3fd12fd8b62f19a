"""Dates as people write them, in any order of day, month and year that their column settles."""

import numpy as np
import pandas as pd

from bnnbench.datasets.tables.sheet import (
    MISSING_NUMBER,
    NEARLY_ALL,
    Sheet,
    extract,
    matches,
    present_text,
    text_of,
)
from bnnbench.datasets.tables.table import Feature

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*\.?"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[AaPp][Mm])? ?(?:Z|UTC|GMT|[-+]\d\d:?\d\d)?"
_YEAR, _DAY = r"(?:1[6-9]|20)\d\d", r"\d{1,2}(?:\.|st|nd|rd|th)?"
_ANY_ORDER = r"(?P<a>\d\d?)(?P<mark>[-/.])(?P<b>\d\d?)[-/.](?P<c>\d{4}|\d\d)(?P<time>[T, ].*)?"
_DAYS = (
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d|\d\d?[-/.]\d\d?[-/.]\d{4}",
    rf"{_YEAR}(?:[-/M](?:0[1-9]|1[0-2])|[- ]?Q[1-4]|[- ]{_MONTH})|(?:0?[1-9]|1[0-2])[-/]{_YEAR}",
    rf"{_DAY}[- /]?{_MONTH}[- /,]*(?:\d\d|\d{{4}})|{_MONTH}(?:-\d\d|[- ](?:{_DAY},? )?\d{{4}})",
    rf"{_MONTH} {_DAY},? \d\d",
)
_DATE = rf"(?:[A-Za-z]{{3,9}},? )?(?:{'|'.join(_DAYS)})(?:(?:T|,? ){_TIME})?"
_PACKED = rf"{_YEAR}(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:\.0)?"  # 20240131
_SERIAL, _UNIX = r"[345]\d{4}(?:\.\d+)?", r"1\d{9}(?:\.\d+)?"  # a spreadsheet's days; seconds
_SERIAL_OF_1970 = 25569
_ORDERS = {"dmy": "cba", "mdy": "cab", "ymd": "abc"}  # which parts are the year, month and day
_SAMPLE = 1000


def looks_like_dates(cells: pd.Series, is_time: bool = False) -> bool:
    """Whether nearly all of a column is dates. Plain numbers count only if it `is_time`."""
    if cells.dtype.kind in "iuf" and not is_time:
        return False
    text = present_text(cells.iloc[:: max(1, len(cells) // _SAMPLE)])
    pattern = f"{_DATE}|{_PACKED}|{_UNIX}" if is_time else _DATE
    pattern += f"|{_SERIAL}" * (is_time and "date" in str(cells.name).lower())
    return len(text) > 0 and bool(matches(text, pattern).mean() >= NEARLY_ALL)


def _days(text: pd.Series) -> np.ndarray:
    """Parse dates whose order is plain. pandas is fast on ISO 8601, and takes the rest singly."""
    moments = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce").dt.as_unit("us")
    if (rest := moments.isna() & matches(text, _DATE)).any():
        spelled = text[rest].str.replace(rf"^({_MONTH})-(\d\d)$", r"1 \1 \2", regex=True)
        for part, month in {"M": "", "Q1": "01", "Q2": "04", "Q3": "07", "Q4": "10"}.items():
            spelled = spelled.str.replace(
                rf"^(\d{{4}})[- ]?{part}(\d*)$", rf"\1-{month}\2", regex=True
            )
        found = pd.to_datetime(spelled, format="mixed", utc=True, errors="coerce")
        moments[rest] = found.dt.as_unit("us")
    return (moments.dt.tz_localize(None).to_numpy() - np.datetime64(0, "us")) / np.timedelta64(
        1, "D"
    )


def _in_order(parts: pd.DataFrame, order: str) -> np.ndarray:
    year, month, day = (parts[name].str.zfill(2) for name in _ORDERS[order])
    year = year.mask(year.str.len() == 2, ("20" + year).where(year < "50", "19" + year))
    fits = (month <= "12") & (day.str.len() == 2)  # else pandas would swap them without a word
    return _days((year + "-" + month + "-" + day + parts.time).where(fits, ""))


def _settled(parts: pd.DataFrame, known: str | None) -> tuple[str | None, np.ndarray]:
    """Return the order in which the most cells are dates, or None if two differ and do as well."""
    found = {order: _in_order(parts, order) for order in _ORDERS}
    fewest = min(np.isnan(days).sum() for days in found.values())
    found = {order: days for order, days in found.items() if np.isnan(days).sum() == fewest}
    if known in found:
        return known, found[known]
    spans = {order: np.ptp(np.nan_to_num(days)) for order, days in found.items()}
    if spans.get("ymd", -1) >= min((s for o, s in spans.items() if o != "ymd"), default=np.inf):
        del found["ymd"]  # 31/01/24 could be in 2031, but its column would then span decades
    if "dmy" in found and (parts.mark == ".").all():
        found.pop("mdy", None)
    (order, days), *others = found.items()
    is_settled = all(np.array_equal(days, other, equal_nan=True) for _, other in others)
    return order if is_settled else None, days


def read_dates(sheet: Sheet, name: str, order: str | None = None) -> Feature:
    """Read a column as days since 1970 in UTC. `order` decides where its own cells do not."""
    codes, distinct = pd.factorize(
        text_of(sheet.column(name)).str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    )
    text = pd.Series(distinct).str.replace(r"^[A-Za-z]+,? (\d+[-/.]\d)", r"\1", regex=True)
    parts = extract(text, _ANY_ORDER)
    is_open = (parts.a != "").to_numpy(bool)
    days, order = _days(text.mask(is_open, "")), sheet.date_order or order
    for form, unit, start in ((_SERIAL, 1, _SERIAL_OF_1970), (_UNIX, 86400, 0)):
        counted = matches(text, form)
        days[counted] = text[counted].to_numpy(float) / unit - start
    if is_open.any() and sheet.date_order:
        days[is_open] = _in_order(parts[is_open], sheet.date_order)
    elif is_open.any():
        order, days[is_open] = _settled(parts[is_open], order)
        problem = "could have the day or the month first. Set `date_order` to dmy, mdy or ymd."
        sheet.refuse(name, is_open[codes] & (order is None), problem)
    wrong = np.isnan(days) & ~text.isin(MISSING_NUMBER).to_numpy(bool)
    sheet.refuse(
        name, wrong[codes], "is not a date like the others. Correct it, or empty the cell."
    )
    return Feature(name, "date", days[codes], style=order or "")
