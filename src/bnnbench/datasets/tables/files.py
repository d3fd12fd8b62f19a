"""Opening a table file of any supported format. Its content tells which, not its name."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import tarfile
import tempfile
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes
from pyarrow import CompressedInputStream, parquet

from bnnbench.core.errors import TableError
from bnnbench.core.wording import count, listing
from bnnbench.datasets.tables.delimited import read_delimited
from bnnbench.datasets.tables.frames import as_pandas, declared_labels
from bnnbench.datasets.tables.layout import Hints, find_table, refuse_duplicates
from bnnbench.datasets.tables.names import find, fold
from bnnbench.datasets.tables.numbers import ANY_NUMBER
from bnnbench.datasets.tables.sheet import DATA_ROW, Sheet, check_size, matches, text_of

_ZIP, _XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda file: CompressedInputStream(file, "zstd"),
}
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_ARFF = rb"(?i)(?:\s|%.*\n)*@relation\s"
_ARFF_ATTRIBUTE = r"""(?im)^\s*@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))\s*(\{?)"""
_JSON = rb'\s*(\[\s*)?\{\s*"(?:[^"\\]|\\.)*"\s*:'
_PEEK_ROWS = 50
_ROWS_OF_A_TABLE = 5  # a sheet of notes may hold a few numbers too


def read_sheet(path: Path, hints: Hints) -> Sheet:
    """Read the one table in a file, which may be compressed or alone in an archive."""
    source = str(path)
    try:
        check_size(source, unpacked=path.stat().st_size)
        content = path.read_bytes()
    except FileNotFoundError:
        raise TableError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise TableError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    try:
        content = _unpack(source, _unpack(source, content))  # twice, for .tar.gz
        if content.startswith((_ZIP, _XLS)):
            sheet = _read_workbook(source, content, hints)
        elif hints.sheet and hints.must_have_sheet:
            raise TableError(f"{path}: it is not a workbook, so it has no sheets. Remove `sheet`.")
        else:
            sheet = _read_typed(source, content) or _read_text(source, content, hints)
        return replace(sheet, decimal=hints.decimal, missing_codes=hints.missing_codes)
    except (TableError, MemoryError):
        raise
    except Exception as error:  # each of the many readers has errors of its own
        raise TableError(
            f"{path} cannot be read ({error}). Unless it is damaged, save it as CSV or as xlsx "
            "without a password."
        ) from None


def _unpack(source: str, content: bytes) -> bytes:
    """Take off one layer of compression or archiving, if there is one."""
    file = io.BytesIO(content)
    if content.startswith(_ZIP):
        archive = zipfile.ZipFile(file)
        check_size(source, unpacked=sum(member.file_size for member in archive.infolist()))
        if {"[Content_Types].xml", "mimetype"}.intersection(archive.namelist()):
            return content  # a workbook
        return archive.read(_only_file(source, archive.namelist()))
    if content[257:263] in (b"ustar\0", b"ustar "):
        with tarfile.open(fileobj=file) as tar:
            member = tar.getmember(_only_file(source, [m.name for m in tar if m.isfile()]))
            check_size(source, unpacked=member.size)
            return tar.extractfile(member).read()  # type: ignore[union-attr]
    for signature, decompress in _COMPRESSIONS.items():
        if re.match(signature, content):
            # Measured before it is kept, so that a file past the limits takes no memory.
            stream, size, lines = decompress(file), 0, 0
            while block := stream.read(1 << 24):
                size, lines = size + len(block), lines + block.count(b"\n")
                check_size(source, lines, 1, size)
            return decompress(io.BytesIO(content)).read()
    return content


def _only_file(source: str, members: list[str]) -> str:
    # macOS adds hidden files to what it packs.
    names = [name for name in members if name[-1:] != "/" and Path(name).name[:1] != "."]
    if names and all(name.endswith(".npy") for name in names):
        raise TableError(
            f"{source}: it is a NumPy archive of arrays ({listing(names)}), not a table. Save them "
            'side by side, as in np.savetxt("table.csv", np.column_stack([X, y]), delimiter=",").'
        )
    if len(names) != 1:
        raise TableError(f"{source}: it holds {count(len(names), 'file')}. Unpack the table first.")
    return names[0]


def _read_text(source: str, content: bytes, hints: Hints) -> Sheet:
    # Tables are not prose, so none is too messy, and its ranking must not overrule valid UTF-8.
    found = from_bytes(content, cp_isolation=_ENCODINGS, threshold=np.inf)
    text = min(found, key=lambda match: match.encoding != "utf_8" or match.chaos > 2, default=None)
    if text is None or len(re.findall("[\x01-\x08\x0e-\x19]", str(text)[:4096])) > 2:
        raise TableError(
            f"{source}: it is not a table in a known format, nor text in UTF-8, UTF-16 or "
            "Windows-1252. Save it as xlsx, or as CSV in UTF-8."
        )
    # Fixed-width exports pad text with NUL, at which pandas would end the cell. DOS ends in ^Z.
    content = str(text).removeprefix("\ufeff").encode().translate(None, b"\0\x1a")
    content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    check_size(source, content.count(b"\n"), 1)
    if re.match(_ARFF, content):
        return _typed_sheet(source, "ARFF", _read_arff(source, content.decode()))
    if re.match(_JSON, content):
        return _typed_sheet(source, "JSON", _read_json(content))
    encoding = text.encoding.upper().replace("_", "-").replace("CP", "Windows-")
    return read_delimited(source, content, encoding, hints)


def _read_arff(source: str, text: str) -> pd.DataFrame:
    head, body = re.split(r"(?im)^\s*@data.*", text, maxsplit=1)
    types = {
        a or b or c: "category" if labels else object
        for a, b, c, labels in re.findall(_ARFF_ATTRIBUTE, head)
    }
    check_size(source, body.count("\n"), len(types))
    rows, quote = [], next(iter(re.findall("['\"]", re.sub(r"(?m)^\s*%.*", "", body))), "'")
    for row, line in enumerate(map(str.strip, body.split("\n")), head.count("\n") + 1):
        if line[:1] not in ("", "%"):
            (cells,) = csv.reader(
                [line.rstrip(",")], quotechar=quote, escapechar="\\", skipinitialspace=True
            )
            if len(cells) != len(types) or line[0] == "{":
                problem = f"it has too {'many' if len(cells) > len(types) else 'few'} cells"
                raise TableError(f"{source}, row {row}: {problem}. Give it one a column.")
            rows.append(cells)
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def _read_json(content: bytes) -> pd.DataFrame:
    """Read records, one a line or in a list, or a frame as pandas writes it."""
    if re.match(rb"\s*\{.*\}\s*\n\s*\{", content):
        return pd.json_normalize(
            [json.loads(line) for line in content.split(b"\n") if line.strip()]
        )
    found = json.loads(content)
    if isinstance(found, dict) and {"columns", "data"} <= found.keys():
        return pd.DataFrame(found["data"], columns=found["columns"])
    if isinstance(found, dict):  # columns, or records under a key such as "data"
        lists = [v for v in found.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
        found = lists[0] if len(lists) == 1 else pd.DataFrame(found).to_dict("records")
    return pd.json_normalize(found)


def _read_parquet(file: IO[bytes], source: str) -> pd.DataFrame:
    about = parquet.read_metadata(file)
    unpacked = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
    check_size(source, about.num_rows, about.num_columns, unpacked)
    return pd.read_parquet(file, dtype_backend="numpy_nullable")


def _read_spss(file: IO[bytes], source: str) -> pd.DataFrame:
    with tempfile.NamedTemporaryFile() as copy:  # its reader takes only a path
        Path(copy.name).write_bytes(file.read())
        try:
            return pd.read_spss(copy.name)
        except ImportError:
            raise TableError(f"{source}: to read SPSS, `pip install 'bnnbench[spss]'`.") from None


def _read_typed(source: str, content: bytes) -> Sheet | None:
    """Read a file whose first bytes show a format that declares its columns' types."""
    read_sas = partial(pd.read_sas, encoding="latin-1")
    readers: list[tuple[str, bytes, Callable[[IO[bytes]], pd.DataFrame]]] = [
        ("Parquet", b"PAR1", partial(_read_parquet, source=source)),
        ("Feather", rb"ARROW1\0|FEA1", pd.read_feather),
        ("Stata", rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01", pd.read_stata),
        ("SAS", rb"\0{12}\xc2\xea\x81\x60", partial(read_sas, format="sas7bdat")),
        ("SAS", rb"HEADER RECORD\*{7}LIB", partial(read_sas, format="xport")),
        ("SPSS", rb"\$FL[23]", partial(_read_spss, source=source)),
    ]
    for form, signature, read in readers:
        if re.match(signature, content):
            with warnings.catch_warnings(action="ignore"):
                return _typed_sheet(source, form, read(io.BytesIO(content)))
    return None


def _typed_sheet(source: str, form: str, frame: pd.DataFrame) -> Sheet:
    if frame.empty:
        raise TableError(f"{source}: it is empty. Save or export it again.")
    check_size(source, *frame.shape)
    named = [name for name in frame.index.names if name not in (None, *frame.columns)]
    cells = as_pandas(frame.reset_index(named) if named else frame)
    assert cells is not None
    cells.columns = [name.strip() for name in cells.columns]
    cells.index = pd.RangeIndex(1, len(cells) + 1, name=DATA_ROW)
    refuse_duplicates(source, list(cells.columns))
    labelled = declared_labels(cells, has_typed_text=form not in ("ARFF", "JSON"))
    return Sheet(source, cells, None, True, True, (form,), (), labelled, not_missing=("NA",))


def _read_workbook(source: str, content: bytes, hints: Hints) -> Sheet:
    is_xlsx = content.startswith(_ZIP) and b"xl/workbook.xml" in content
    with (
        warnings.catch_warnings(action="ignore"),  # about styles that are not kept
        pd.ExcelFile(io.BytesIO(content), engine="openpyxl" if is_xlsx else "calamine") as book,
    ):
        names = book.sheet_names
        if hints.sheet and (hints.must_have_sheet or fold(hints.sheet) in map(fold, names)):
            name = find(hints.sheet, names, source, "sheet")
        else:
            name = _sheet_with_table(source, book)
        if not is_xlsx:  # a small ods file can repeat one cell millions of times
            extent = book.book.get_sheet_by_name(name)
            check_size(source, extent.total_height, extent.total_width)
        cells = _cells(book, name)
    check_size(source, *cells.shape)
    cells.index += 1
    grid = Sheet(f"{source}, sheet {name!r}", cells, reading=(f"sheet {name!r}",))
    return find_table(grid, hints)


def _cells(book: pd.ExcelFile, name: str, rows: int | None = None) -> pd.DataFrame:
    return pd.read_excel(book, name, header=None, dtype=object, na_filter=False, nrows=rows)


def _sheet_with_table(source: str, book: pd.ExcelFile) -> str:
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]
    starts = {name: _cells(book, name, _PEEK_ROWS) for name in book.sheet_names}
    rows = {name: _rows_with_numbers(start) for name, start in starts.items() if start.size}
    for enough in (_ROWS_OF_A_TABLE, 1, 0):
        names = [name for name in rows if rows[name] >= enough]
        if len(names) > 1:
            raise TableError(
                f"{source}: the table could be on the sheet {listing(map(repr, names), 'or')}. "
                "Set `sheet` to one of them."
            )
        if names:
            return names[0]
    return book.sheet_names[0]


def _rows_with_numbers(grid: pd.DataFrame) -> int:
    numbers = [matches(text_of(cells), ANY_NUMBER) for _, cells in grid.items()]
    return int(np.any(numbers, axis=0).sum())
