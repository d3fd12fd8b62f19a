"""A file's cells under their column names, before any column is typed."""

from dataclasses import dataclass, replace
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from pyarrow import array, compute

from bnnbench.datasets.tables.names import find
from bnnbench.datasets.tables.table import TableError

TEXT = "string[pyarrow]"  # its string methods run in compiled code

_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")
MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "?", *_SPREADSHEET_ERRORS)


@dataclass(frozen=True, eq=False)
class Sheet:
    source: str  # what messages call the file
    cells: pd.DataFrame  # indexed by the row numbers that a spreadsheet shows
    decimal: str | None = None  # the decimal mark that the user stated
    usually_points: bool = False  # in this format, a lone 1.234 is not a thousand and more
    has_header: bool = True
    reading: tuple[str, ...] = ()  # for the notes

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    def find(self, name: str) -> str:
        return find(name, self.names, self.source)

    def take(self, rows: np.ndarray) -> "Sheet":
        return self if rows.all() else replace(self, cells=self.cells[rows])

    def refuse(self, name: str, wrong: np.ndarray, problem: str) -> None:
        """Stop at the first cell of a column that is marked `wrong`, if there is one."""
        if not wrong.any():
            return
        cell = self.cells[name].iloc[[wrong.argmax()]]
        text = text_of(cell).iloc[0]
        shown = repr(text if len(text) <= 40 else f"{text[:40]}…") if text else "the empty cell"
        others = f" and {wrong.sum() - 1:,} more" if wrong.sum() > 1 else ""
        raise TableError(
            f"{self.source}, row {cell.index[0]}{others}, column {name!r}: {shown} {problem}"
        )


def text_of(cells: pd.Series) -> pd.Series:
    """Cells as text without surrounding space. An empty one is ''."""
    if cells.dtype == object:
        cells = cells.map(str, na_action="ignore")
    return cells.astype(TEXT).fillna("").str.strip()


def matches(text: pd.Series, pattern: str) -> np.ndarray:
    # Not `str.fullmatch`, which analyses the pattern in Python on every call.
    return np.asarray(compute.match_substring_regex(array(text), f"^(?:{pattern})$"), bool)


def holds_numbers(cells: pd.Series) -> bool:
    return cells.dtype.kind in "iuf"


def stored_numbers(cells: pd.Series) -> np.ndarray:
    """The cells that the file itself stores as numbers, and NaN for the rest."""
    if holds_numbers(cells):
        return cells.to_numpy(float, na_value=np.nan, copy=True)
    if cells.dtype == object:
        return np.array([_stored_number(cell) for cell in cells], float)
    return np.full(len(cells), np.nan)


def _stored_number(cell: Any) -> Any:
    return cell if isinstance(cell, Number) and not isinstance(cell, bool | complex) else np.nan
