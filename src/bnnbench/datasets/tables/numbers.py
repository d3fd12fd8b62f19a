"""Numbers as people write them: with either decimal mark, and with grouped thousands."""

from contextlib import suppress

import numpy as np
import pandas as pd

from bnnbench.datasets.tables.sheet import (
    MISSING,
    Sheet,
    holds_numbers,
    matches,
    stored_numbers,
    text_of,
)

# In a column of text, these could be real categories.
MISSING_NUMBER = (*MISSING, "na", "NAN", "None", "none", "-", "--", "–", "—", ".")

_LARGEST = 1e100  # sums of squares must not overflow
_SIGN = "[-+−]?"
_SPACERS = " \u00a0\u2009\u202f'’"
_OTHER_MARK = {".": ",", ",": "."}
_SAMPLE = 1000
_COLUMNS_CONSULTED = 50


def _pattern(mark: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{_OTHER_MARK[mark]}{_SPACERS}][0-9]{{3}})+)"
    return rf"{_SIGN}(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"


_NUMBER = {mark: _pattern(mark) for mark in _OTHER_MARK}
_INFINITY = f"{_SIGN}(?:(?i:inf|infinity)|∞)"
ANY_NUMBER = "|".join([*_NUMBER.values(), _INFINITY])
# 12 kg, $5, 40%, (3.2), <0.1, 2.5 ± 0.1: quantities, which must not pass for categories.
_DECORATED = rf"{_SIGN}(?:[$€£¥(<>≤≥~]|[A-Z]{{3}} ) ?{_SIGN}"
_QUANTITY = (
    rf"(?:{_DECORATED}|{_SIGN})[.,]?[0-9][0-9.,{_SPACERS}]*(?:[^0-9]{{1,12}}[23]?)?"
    rf"|{_SIGN}[0-9]+[.,][0-9]+[^0-9.,].*"
)
_DIGIT_LABEL = r"[0-9]+[.):]? ?-? ?\pL.*"  # 2Bed, 1. Low, 3rd
_MOST_DIGIT_LABELS = 12


def looks_numeric(cells: pd.Series) -> bool:
    """Whether a column is meant to hold numbers, even if some of its cells do not."""
    if holds_numbers(cells):
        return True
    text = _present(cells.iloc[:: max(1, len(cells) // _SAMPLE)])
    if len(text) < _SAMPLE / 2:
        text = _present(cells)
    pattern, distinct = f"{ANY_NUMBER}|{_QUANTITY}", text.drop_duplicates()
    if 0 < len(distinct) <= min(_MOST_DIGIT_LABELS, len(text) / 3):
        labels = matches(distinct, _DIGIT_LABEL) & ~matches(distinct, ANY_NUMBER)
        if (labels | ~matches(distinct, pattern)).all():
            return False
    # The second case is many measurements and one frequent word, such as "below limit".
    kinds = matches(distinct, pattern).sum()
    return bool(2 * matches(text, pattern).sum() >= len(text) or kinds > max(2, len(distinct) / 2))


def read_numbers(sheet: Sheet, name: str, other_fix: str = "") -> np.ndarray:
    """Read a column as float64, with NaN for a missing value. Any other cell is refused."""
    cells = sheet.column(name)
    values = stored_numbers(cells)
    if not holds_numbers(cells):
        text = _written(cells, values)
        written = ~text.isin(MISSING_NUMBER).to_numpy(bool)
        mark = sheet.decimal or _decimal_mark(sheet, name, text)
        wrong = written & ~matches(text, _NUMBER[mark])
        if wrong.any():
            _refuse(sheet, name, text, wrong, mark, other_fix)
        values[written] = _parse(text[written], mark)
    for code in sheet.missing_codes:
        with suppress(ValueError):  # a word, which `column` has emptied
            values[values == float(code)] = np.nan
    too_large = np.abs(values) > _LARGEST
    sheet.refuse(name, too_large, "is infinite or too large. Correct it, or empty the cell.")
    return values


def _present(cells: pd.Series) -> pd.Series:
    text = text_of(cells)
    return text[~text.isin(MISSING_NUMBER)]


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
        plain = text.str.replace(f"[,{_SPACERS}]", "", regex=True).str.replace("−", "-")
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
        other = _present(_written(cells, stored_numbers(cells)))
        if matches(other, ANY_NUMBER).all():
            marks.update(_evidence(other))
    if len(marks) == 1:
        return marks.pop()
    if not sheet.usually_points or text.str.contains(",", regex=False).any():
        sheet.refuse(
            name,
            marked & matches(text, ANY_NUMBER),
            'has either decimals or thousands. Set `decimal` to the decimal mark, "." or ",".',
        )
    return "."


def _refuse(
    sheet: Sheet, name: str, text: pd.Series, wrong: np.ndarray, mark: str, other_fix: str
) -> None:
    sheet.refuse(name, matches(text, _INFINITY), "is infinite. Correct it, or empty the cell.")
    sheet.refuse(
        name,
        wrong & matches(text, _NUMBER[_OTHER_MARK[mark]]),
        f"does not have the decimal mark {mark!r}. Use one mark throughout, and check `decimal`.",
    )
    sheet.refuse(
        name,
        wrong,
        "is not a number. Write a plain number without a unit, empty the cell, or delete the row "
        f"if it is not data. {other_fix}".strip(),
    )
