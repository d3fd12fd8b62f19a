"""A file's cells under their column names, before any column is typed, and their size limits."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Number
from typing import TypeVar

import numpy as np
import pandas as pd
from pyarrow import array, compute

from bnnbench.core.errors import TableError
from bnnbench.datasets.tables.names import find

FEWEST_ROWS = 10
NEARLY_ALL = 0.9  # the share of a column's cells that decides its kind
LIMITS = {"bytes": 2_000_000_000, "rows": 5_000_000, "columns": 10_000, "cells": 100_000_000}

DATA_ROW = "data row"  # names the index where a format has no rows that a spreadsheet shows
T = TypeVar("T")
TEXT = "string[pyarrow]"  # its string methods run in compiled code

_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")
MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "?", *_SPREADSHEET_ERRORS)
# In a column of text, these could be real categories.
MISSING_NUMBER = (*MISSING, "na", "NAN", "NaT", "None", "none", "-", "--", "–", "—", ".")


@dataclass(frozen=True, eq=False)
class Sheet:
    source: str  # what messages call the file
    cells: pd.DataFrame  # indexed by the row numbers that a spreadsheet shows
    decimal: str | None = None  # the decimal mark that the user stated
    usually_points: bool = False  # in this format, a lone 1.234 is not a thousand and more
    has_header: bool = True
    reading: tuple[str, ...] = ()  # for the notes
    missing_codes: tuple[str, ...] = ()
    labelled: tuple[str, ...] = ()  # the columns that the file itself declares to be categories
    not_missing: tuple[str, ...] = ()  # cells such as NA or -999 that mean what they say
    date_order: str | None = None  # that the user stated

    @cached_property
    def names(self) -> list[str]:
        return self.cells.columns.tolist()

    def find(self, name: str) -> str:
        """Return a column's name as the file spells it."""
        return find(name, self.names, self.source)

    def column(self, name: str) -> pd.Series:
        """Return a column's cells, emptied where they spell a missing code."""
        cells, codes = self.cells[name], [c.strip().removesuffix(".0") for c in self.missing_codes]
        return cells.mask(text_of(cells).str.removesuffix(".0").isin(codes)) if codes else cells

    def take(self, rows: np.ndarray) -> "Sheet":
        """Return the rows that a mask marks, under their old numbers."""
        return self if rows.all() else replace(self, cells=self.cells[rows])

    def error(self, name: str, problem: str) -> TableError:
        """Return the error for a problem of a whole column."""
        return TableError(f"{self.source}, column {name!r}: {problem}")

    def refuse(self, name: str, wrong: np.ndarray, problem: str) -> None:
        """Stop at the first cell of a column that is marked `wrong`, if there is one."""
        if not wrong.any():
            return
        cell = self.cells[name].iloc[[wrong.argmax()]]
        text = text_of(cell).iloc[0]
        shown = repr(text if len(text) <= 40 else f"{text[:40]}…") if text else "the empty cell"
        others = f" and {wrong.sum() - 1:,} more" if wrong.sum() > 1 else ""
        row = f"{'data row' if cell.index.name == DATA_ROW else 'row'} {cell.index[0]}{others}"
        raise TableError(f"{self.source}, {row}, column {name!r}: {shown} {problem.strip()}")


def check_size(source: str, rows: int = 0, columns: int = 0, unpacked: int = 0) -> None:
    """Refuse what exceeds `LIMITS`, best before it is parsed. `unpacked` counts bytes."""
    sizes = {"bytes": unpacked, "rows": rows, "columns": columns, "cells": rows * columns}
    for unit, size in sizes.items():
        if size > LIMITS[unit]:
            raise TableError(
                f"{source}: it has at least {size:,} {unit}, and the limit is {LIMITS[unit]:,}. "
                "Use a sample of the rows, or fewer columns."
            )


def each_column(read: Callable[[str], T], names: Iterable[str], *earlier: TableError) -> list[T]:
    """Read all columns, so that one message has all their problems after the `earlier` ones."""
    results, problems = [], list(earlier)
    for name in names:
        try:
            results.append(read(name))
        except TableError as problem:
            problems.append(problem)
    if problems:
        raise TableError("\n".join(map(str, problems))) from None
    return results


def text_of(cells: pd.Series) -> pd.Series:
    """Return cells as text without surrounding space. An empty one is ''."""
    if cells.dtype == object:
        cells = cells.map(str, na_action="ignore")
    return cells.astype(TEXT).fillna("").str.strip()


def present_text(cells: pd.Series) -> pd.Series:
    """Return the text of the cells that would not be missing among numbers or dates."""
    text = text_of(cells)
    return text[~text.isin(MISSING_NUMBER)]


def extract(text: pd.Series, pattern: str) -> pd.DataFrame:
    """Return the named groups of each cell that matches whole, and '' for the other cells."""
    found = compute.extract_regex(array(text), f"^(?:{pattern})$")
    groups = zip(found.type.names, found.flatten(), strict=True)
    return pd.DataFrame({n: pd.array(v, TEXT) for n, v in groups}, text.index).fillna("")


def matches(text: pd.Series, pattern: str) -> np.ndarray:
    """Mark the cells that match whole. `str.fullmatch` would analyse the pattern on every call."""
    return np.asarray(compute.match_substring_regex(array(text), f"^(?:{pattern})$"), bool)


def holds_numbers(cells: pd.Series) -> bool:
    """Whether the file stores the whole column as numbers, as Parquet does."""
    return cells.dtype.kind in "iuf"


def stored_numbers(cells: pd.Series) -> np.ndarray:
    """Return the cells that the file itself stores as numbers, and NaN for the rest."""
    if holds_numbers(cells):
        return cells.to_numpy(float, na_value=np.nan, copy=True)
    if cells.dtype != object:
        return np.full(len(cells), np.nan)
    stored = [isinstance(cell, Number) and not isinstance(cell, bool | complex) for cell in cells]
    return cells.where(np.array(stored, bool), np.nan).to_numpy(float, copy=True)
