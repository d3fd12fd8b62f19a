"""Numbers as people write them: with either decimal mark, grouped thousands, a unit, or colons."""

from contextlib import suppress

import numpy as np
import pandas as pd

from bnnbench.datasets.tables.sheet import (
    MISSING_NUMBER,
    NEARLY_ALL,
    Sheet,
    extract,
    holds_numbers,
    matches,
    present_text,
    stored_numbers,
    text_of,
)
from bnnbench.datasets.tables.table import Feature

_LARGEST = 1e100  # sums of squares must not overflow
_SIGN = "[-+−]?"
_SPACES = " \u00a0\u2009\u202f"
_OTHER_MARK = {".": ",", ",": "."}
_SAMPLE, _COLUMNS_CONSULTED = 1000, 50
_FEW_VALUES, _FEW_UNITS = 15, 3


def _pattern(mark: str) -> str:
    gap = f"[{_OTHER_MARK[mark]}{_SPACES}'’]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{gap}\d{{3}})+|[1-9]\d?(?:{gap}\d\d)+{gap}\d{{3}})"
    return rf"{_SIGN}(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"


_NUMBER = {mark: _pattern(mark) for mark in _OTHER_MARK}
_INFINITY = f"{_SIGN}(?:(?i:inf|infinity)|∞)"
ANY_NUMBER = "|".join([*_NUMBER.values(), _INFINITY])
_CURRENCY = r"[A-Z]{0,3}\p{Sc}|R[sp]\.?|kr\.?|USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|BRL|[SND][EOK]K"
_LETTERS = "A-Za-z/¡-\u1fff‰-\uffff"  # with signs such as ° and €
_QUANTITY = (
    rf"(?P<sign>[-+−(]?)(?P<before>{_CURRENCY})?[{_SPACES}]?(?P<number>{ANY_NUMBER})[{_SPACES}]?"
    rf"(?P<after>± ?[\d.,]+|[%${_LETTERS}][{_LETTERS}. ]{{0,11}}[23]?)?(?P<close>\)?)"
)
_CLOCK = (
    r"(?:(?P<d>-?\d+) days?,? \+?)?(?P<h>\d+):(?P<m>[0-5]\d(?:\.\d+)?)"
    r"(?::(?P<s>[0-5]\d(?:\.\d+)?))? ?(?P<half>(?i:[ap]m))?"
)


def _split_units(text: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Part each cell into its number and its unit or currency. An account's (5) is −5."""
    parts = extract(text, _QUANTITY)
    is_quantity = (parts.number != "") & ((parts.sign == "(") == (parts.close == ")"))
    parts["after"] = parts.after.str.replace("±.*", "±", regex=True)
    units = (
        (parts.before + " " + parts.after).str.strip().str.replace(r"(...)s$", r"\1", regex=True)
    )
    numbers = parts.sign.replace("(", "-") + parts.number
    return numbers.where(is_quantity, text), units.where(is_quantity, "")


def _usual_unit(numbers: pd.Series, units: pd.Series) -> tuple[str, np.ndarray]:
    """Return the commonest unit, and mark the numbers that have it. A zero needs none."""
    is_number, is_zero = matches(numbers, ANY_NUMBER), matches(numbers + units, "0")
    usual = next(iter(units[is_number & ~is_zero].mode()), "")
    return usual, is_zero | (is_number & (units == usual).to_numpy(bool))


def looks_numeric(cells: pd.Series) -> bool:
    """Whether a column is meant to hold numbers: nearly all its cells are, after one unit."""
    if holds_numbers(cells) or (text := present_text(cells)).empty:
        return True
    if matches(text, ANY_NUMBER).all():  # but 01067 is a code, unless it is short and seldom recurs
        are_codes = matches(text, r"0\d\d+").any() and matches(text, r"\d+").all()
        return not are_codes or (text.str.len().max() < 5 and 2 * text.nunique() > len(text))
    counts = text.value_counts()
    distinct, rows = pd.Series(counts.index), counts.to_numpy(int)

    def nearly_all(marked: np.ndarray) -> bool:  # of the cells, or of the different values
        return bool(max(rows[marked].sum() / len(text), marked.mean()) >= NEARLY_ALL)

    if not nearly_all(has_digit := matches(distinct, r".*\d.*")):
        return False
    numbers, units = _split_units(distinct)
    unit, fits = _usual_unit(numbers, units)
    is_number = matches(numbers, ANY_NUMBER)
    are_whole = matches(numbers[is_number], r"\d+\.?").all()
    recur = len(distinct) <= len(text) / 3
    are_few = recur and len(distinct) <= _FEW_VALUES
    if fits.all():
        return not (are_few and are_whole and unit[:1].isalpha())  # 2Bed and 3Bed are labels
    if nearly_all(matches(distinct, _CLOCK)):
        return True
    # What is not a number may be a label like the rest: 3+ or "refused" among a few values, 90+
    # among ages, or C536 among invoice numbers.
    if are_few and (has_digit | (rows > 1))[~fits].any():
        return False
    is_top_coded = recur and (has_digit & (rows > 1))[~fits].all()
    if are_whole and (is_top_coded or matches(distinct[~fits], r"[A-Za-z]+\W?\d+").sum() > 2):
        return False
    if matches(distinct, r"0\d[\d.]*").sum() > 2:  # 01.1 and 01.2 beside A
        return False
    are_seats = are_whole and matches(distinct[units != ""], r"\d+[A-Z]").all()  # 12A, 12B
    has_several_units = units[is_number].nunique() <= _FEW_UNITS and not are_seats
    return nearly_all(is_number if has_several_units else fits)


def _seconds(text: pd.Series) -> np.ndarray:
    """Convert clock times and durations to seconds, and other cells to NaN."""
    parts = extract(text, _CLOCK)
    days, hours, minutes, seconds = (parts[n].replace("", "0").to_numpy(float) for n in "dhms")
    half, is_short = parts.half.str.lower().to_numpy(str), (parts.s == "").to_numpy(bool)
    hours = np.where(half == "", hours, hours % 12 + 12 * (half == "pm"))
    found = 86400 * days + 3600 * hours + 60 * minutes + seconds
    if not is_short.all() and (hours[is_short] > 23).any():  # 58:10 beside 1:02:30
        found[is_short] /= 60
    return np.where(parts.h == "", np.nan, found)


def read_numbers(sheet: Sheet, name: str, unit: str | None = None, fix: str = "") -> Feature:
    """Read a column as float64, with NaN for a missing value. Any other cell is refused.

    `unit` is the one that the cells may have, if that is already known.
    """
    cells = sheet.column(name)
    values = stored_numbers(cells)
    if not holds_numbers(cells):
        text = _written(cells, values)
        written = ~text.isin(MISSING_NUMBER).to_numpy(bool)
        if matches(text[written], "(?i:true|false)").all():
            values[written] = matches(text[written], "(?i:true)")
        elif 2 * matches(text, _CLOCK).sum() > written.sum():
            values[written] = _seconds(text[written])
            sheet.refuse(name, written & np.isnan(values), f"is not a time. Correct it. {fix}")
        else:
            if (written & ~matches(text, ANY_NUMBER)).any():
                text, unit = _without_unit(sheet, name, text, unit, fix)
            mark = sheet.decimal or _decimal_mark(sheet, name, text)
            _refuse(sheet, name, text, written & ~matches(text, _NUMBER[mark]), mark, fix)
            values[written] = _parse(text[written], mark)
    for code in sheet.missing_codes:
        with suppress(ValueError):  # a word, which `column` has emptied
            values[values == float(code)] = np.nan
    too_large = np.abs(values) > _LARGEST
    sheet.refuse(name, too_large, "is infinite or too large. Correct it, or empty the cell.")
    return Feature(name, "number", values, style=unit or "")


def _without_unit(
    sheet: Sheet, name: str, text: pd.Series, known: str | None, fix: str
) -> tuple[pd.Series, str]:
    numbers, units = _split_units(text)
    unit, fits = _usual_unit(numbers, units)
    if known is not None:
        unit, fits = known, units.isin([known, ""]).to_numpy(bool)
    usual = f"the unit {unit!r}" if unit else "no unit"
    problem = f"is not like the column's other numbers, which have {usual}. Convert it. {fix}"
    sheet.refuse(name, matches(numbers, ANY_NUMBER) & ~fits, problem)
    return numbers, unit


def _written(cells: pd.Series, stored: np.ndarray) -> pd.Series:
    """Return the text of the cells that are not stored as numbers, and '' for those that are."""
    text, is_stored = text_of(cells), ~np.isnan(stored)
    return text.mask(is_stored, "") if is_stored.any() else text


def _parse(text: pd.Series, mark: str) -> np.ndarray:
    if mark == ",":
        text = text.str.replace(".", "", regex=False).str.replace(",", ".", regex=False)
    try:
        numbers = text.astype("float64[pyarrow]")  # correctly rounded, unlike `pd.to_numeric`
    except ValueError:
        plain = text.str.replace(f"[,{_SPACES}'’]", "", regex=True).str.replace("−", "-")
        numbers = plain.astype("float64[pyarrow]")
    return numbers.to_numpy(float)


def _evidence(text: pd.Series) -> dict[str, int]:
    """Count, for each decimal mark, the cells that are numbers only with that mark."""
    point, comma = matches(text, _NUMBER["."]), matches(text, _NUMBER[","])
    counts = {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}
    return {mark: cells for mark, cells in counts.items() if cells}


def _decimal_mark(sheet: Sheet, name: str, text: pd.Series) -> str:
    """Tell a column's decimal mark. If it has only the likes of 1,234, the other columns do."""
    if evidence := _evidence(text.iloc[:_SAMPLE]):
        return max(evidence, key=evidence.__getitem__)
    marked = matches(text, ".*[0-9][.,].*|.*[.,][0-9].*")
    if evidence := _evidence(text[marked]):
        return max(evidence, key=evidence.__getitem__)
    if not marked.any():
        return "."
    marks: set[str] = set()
    for _, cells in sheet.cells.iloc[:_SAMPLE, :_COLUMNS_CONSULTED].items():
        other, _ = _split_units(present_text(_written(cells, stored_numbers(cells))))
        if matches(other, ANY_NUMBER).all():
            marks.update(_evidence(other))
    if len(marks) == 1:
        return marks.pop()
    has_commas = text.str.contains(",", regex=False).any()
    if has_commas and matches(text_of(sheet.column(name)), r".*\p{Sc}.*").any():
        return "."  # no price has three decimals
    if has_commas or not sheet.usually_points:
        problem = 'has either decimals or thousands. Set `decimal` to the decimal mark, "." or ",".'
        sheet.refuse(name, marked & matches(text, ANY_NUMBER), problem)
    return "."


def _refuse(
    sheet: Sheet, name: str, text: pd.Series, wrong: np.ndarray, mark: str, fix: str
) -> None:
    if not wrong.any():
        return
    problem = "is infinite. Correct it, or list it under `missing_codes`."
    sheet.refuse(name, matches(text, _INFINITY), problem)
    problem = f"does not have the decimal mark {mark!r}. Use one mark, and check `decimal`."
    sheet.refuse(name, wrong & matches(text, _NUMBER[_OTHER_MARK[mark]]), problem)
    problem = "is not a number. Correct it, list it under `missing_codes`, or delete its row."
    sheet.refuse(name, wrong, f"{problem} {fix}")
