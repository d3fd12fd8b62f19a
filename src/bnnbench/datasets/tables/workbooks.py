"""Excel workbooks: choosing the sheet and reading its cells."""

import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

from bnnbench.core.wording import listing
from bnnbench.datasets.tables.limits import check_bytes, check_shape
from bnnbench.datasets.tables.names import find, fold
from bnnbench.datasets.tables.numbers import ANY_NUMBER
from bnnbench.datasets.tables.sheet import matches, text_of
from bnnbench.datasets.tables.table import TableError

_PEEK_ROWS = 50
_ROWS_OF_A_TABLE = 5  # a sheet of notes may hold a few numbers too


def read_workbook(path: Path, sheet: str | None, must_have_sheet: bool) -> tuple[pd.DataFrame, str]:
    """Every row of one sheet, and the sheet's name."""
    with zipfile.ZipFile(path) as archive:
        check_bytes(str(path), sum(member.file_size for member in archive.infolist()))
    with warnings.catch_warnings(), path.open("rb") as file:
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles that it does not keep
        with pd.ExcelFile(file, engine="openpyxl") as book:
            if sheet and (must_have_sheet or fold(sheet) in map(fold, book.sheet_names)):
                name = find(sheet, book.sheet_names, str(path), "sheet")
            else:
                name = _sheet_with_table(path, book)
            grid = _cells(book, name)
    check_shape(str(path), *grid.shape)
    grid.index += 1
    return grid, name


def _cells(book: pd.ExcelFile, name: str, rows: int | None = None) -> pd.DataFrame:
    return pd.read_excel(book, name, header=None, dtype=object, na_filter=False, nrows=rows)


def _sheet_with_table(path: Path, book: pd.ExcelFile) -> str:
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]
    starts = {name: _cells(book, name, _PEEK_ROWS) for name in book.sheet_names}
    rows = {name: _rows_with_numbers(start) for name, start in starts.items() if start.size}
    for enough in (_ROWS_OF_A_TABLE, 1, 0):
        names = [name for name in rows if rows[name] >= enough]
        if len(names) > 1:
            raise TableError(
                f"{path}: the table could be on the sheet {listing(map(repr, names), 'or')}. "
                "Set `sheet` to one of them."
            )
        if names:
            return names[0]
    return book.sheet_names[0]


def _rows_with_numbers(grid: pd.DataFrame) -> int:
    numbers = [matches(text_of(cells), ANY_NUMBER) for _, cells in grid.items()]
    return int(np.any(numbers, axis=0).sum())
