"""Opening a table file of any supported format. Its content tells which, not its name."""

import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from pyarrow import ArrowException, parquet

from bnnbench.datasets.tables.delimited import SEPARATORS, read_delimited
from bnnbench.datasets.tables.layout import find_table, refuse_duplicates
from bnnbench.datasets.tables.limits import check_bytes, check_shape
from bnnbench.datasets.tables.sheet import Sheet
from bnnbench.datasets.tables.table import TableError
from bnnbench.datasets.tables.workbooks import read_workbook

_XLSX = b"PK\x03\x04"
_PARQUET = b"PAR1"
_OLD_OR_ENCRYPTED_EXCEL = b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class Hints:
    """What the user stated about a file, and the column names that it should have."""

    expected: Collection[str] = ()
    sheet: str | None = None
    decimal: str | None = None
    header: bool | None = None
    must_have_sheet: bool = True


def read_sheet(path: Path, hints: Hints) -> Sheet:
    try:
        check_bytes(str(path), path.stat().st_size)
        with path.open("rb") as file:
            signature = file.read(4)
    except FileNotFoundError:
        raise TableError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise TableError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if signature == _OLD_OR_ENCRYPTED_EXCEL:
        raise TableError(f"{path}: it is an xls file or has a password. Save it as plain xlsx.")
    if signature == _XLSX:
        return _read_xlsx(path, hints)
    if hints.sheet and hints.must_have_sheet:
        raise TableError(f"{path}: it is not a workbook, so it has no sheets. Remove `sheet`.")
    return _read_parquet(path, hints) if signature == _PARQUET else _read_text(path, hints)


def _read_text(path: Path, hints: Hints) -> Sheet:
    text = read_delimited(str(path), path.read_bytes(), hints.decimal)
    grid = Sheet(
        str(path),
        text.grid,
        hints.decimal,
        usually_points=text.separator in ", ",
        reading=(f"{text.encoding} text separated by {SEPARATORS[text.separator]}",),
    )
    return find_table(grid, hints.header, hints.expected, text.widths)


def _read_xlsx(path: Path, hints: Hints) -> Sheet:
    with _damage_explained(path, "xlsx"):
        cells, name = read_workbook(path, hints.sheet, hints.must_have_sheet)
    grid = Sheet(f"{path}, sheet {name!r}", cells, hints.decimal, reading=(f"sheet {name!r}",))
    return find_table(grid, hints.header, hints.expected)


def _read_parquet(path: Path, hints: Hints) -> Sheet:
    with _damage_explained(path, "Parquet"):
        metadata = parquet.read_metadata(path)
        check_shape(str(path), metadata.num_rows, metadata.num_columns)
        cells = pd.read_parquet(path)
    if named_levels := [name for name in cells.index.names if name not in (None, *cells.columns)]:
        cells = cells.reset_index(named_levels)
    if cells.empty:
        raise TableError(f"{path}: it is empty. Save or export it again.")
    cells.columns = [str(name).strip() for name in cells.columns]
    cells.index = pd.RangeIndex(1, len(cells) + 1)
    refuse_duplicates(str(path), list(cells.columns))
    return Sheet(str(path), cells, hints.decimal, usually_points=True, reading=("Parquet",))


@contextmanager
def _damage_explained(path: Path, form: str) -> Iterator[None]:
    damage = (ArrowException, zipfile.BadZipFile, zlib.error, SyntaxError)  # the last is XML's
    try:
        yield
    except (*damage, OSError, KeyError, ValueError) as error:
        raise TableError(
            f"{path}: it is not a sound {form} file ({error}). Save it again."
        ) from None
