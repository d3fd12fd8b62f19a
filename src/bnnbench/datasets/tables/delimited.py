"""Text files: finding their encoding and separator, and cutting them into cells."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd

from bnnbench.datasets.tables.limits import check_shape
from bnnbench.datasets.tables.sheet import TEXT
from bnnbench.datasets.tables.table import TableError

# The first wins a tie: commas and spaces also occur inside cells, and the others rarely do.
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "UTF-32"),  # starts with the mark of UTF-16
    (codecs.BOM_UTF32_BE, "UTF-32"),
    (codecs.BOM_UTF16_LE, "UTF-16"),
    (codecs.BOM_UTF16_BE, "UTF-16"),
)
_SAMPLE_LINES = 200


@dataclass(frozen=True, eq=False)
class Delimited:
    grid: pd.DataFrame  # every row of the file, padded with '' to the longest
    widths: pd.Series  # how many cells each row really has
    separator: str
    encoding: str


def read_delimited(source: str, content: bytes, decimal: str | None) -> Delimited:
    content, encoding = _as_utf8(source, content)
    check_shape(source, content.count(b"\n"), 1)
    if not content.strip():
        raise TableError(f"{source}: it is empty. Save or export it again.")
    if declared := re.match(rb'"?sep=([\t;|,])"?\n', content):  # a hint that Excel understands
        separator, content = declared[1].decode(), content[declared.end() - 1 :]
    else:
        separator = _find_separator(content, decimal)
    content = _tidy(content, separator)
    widths = _count_cells(source, content, separator)
    columns = max(1, int(widths.max()))
    check_shape(source, len(widths), columns)
    # pandas takes the number of columns from the first row, so it is given one of full length.
    grid = pd.read_csv(
        io.BytesIO(separator.join(map(str, range(columns))).encode() + b"\n" + content),
        sep=separator,
        dtype=TEXT,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    grid.index += 1
    return Delimited(grid, pd.Series(widths, grid.index), separator, encoding)


def _as_utf8(source: str, content: bytes) -> tuple[bytes, str]:
    """The text with plain line ends, and the encoding that it had."""
    for encoding in _possible_encodings(content):
        with suppress(UnicodeDecodeError):
            text = content.decode(encoding).removeprefix("\ufeff")
            if len(re.findall("[\x01-\x08\x0e-\x19]", text[:4096])) > 2:
                break
            # Fixed-width exports pad text with NUL, at which pandas would end the cell.
            plain = text.encode().replace(b"\0", b"").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            return plain, encoding
    raise TableError(
        f"{source}: it is not xlsx, Parquet, or text in UTF-8, UTF-16 or Windows-1252. "
        "Unpack it if it is compressed, or save it as xlsx or as CSV in UTF-8."
    )


def _possible_encodings(content: bytes) -> tuple[str, ...]:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if content.startswith(mark):
            return (encoding,)
    start = content[:4096]
    for offset, encoding in ((1, "UTF-16-LE"), (0, "UTF-16-BE")):
        # In UTF-16, every other byte of digits and separators is zero.
        if start[offset::2].count(0) > len(start) / 4 > 2 * start[1 - offset :: 2].count(0):
            return (encoding,)
    return ("UTF-8", "Windows-1252")


def _find_separator(content: bytes, decimal: str | None) -> str:
    """The separator that gives the most rows the same number of cells."""
    lines = (line for line in io.BytesIO(content) if line.strip())
    sample = b"".join(islice(lines, _SAMPLE_LINES))

    def agreement(separator: str) -> int:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):
            for row in _rows(_tidy(sample, separator), separator, strict=False):
                widths[len(row)] += 1
        width = max(widths, key=lambda width: (widths[width], width), default=0)
        return widths[width] if width > 1 else 0

    commas_are_decimal = decimal == "," and b'"' not in sample
    return max((s for s in SEPARATORS if s != "," or not commas_are_decimal), key=agreement)


def _tidy(content: bytes, separator: str) -> bytes:
    """Remove the spaces that would pass for cells, or for text after a closing quote."""
    if separator == " ":
        lines = content.replace(b"\t", b" ").split(b"\n")
        # NumPy and gnuplot write the header as a comment.
        return b"\n".join(line.strip().removeprefix(b"# ") for line in lines)
    if b'" ' in content:
        return re.sub(rb'" +(?=[%b\n]|\Z)' % separator.encode(), b'"', content)
    return content


def _rows(content: bytes, separator: str, strict: bool) -> Iterator[list[str]]:
    lines: Iterable[str] = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _count_cells(source: str, content: bytes, separator: str) -> np.ndarray:
    """pandas pads a short row and lets a stray quote swallow rows, both without a word."""
    widths: list[int] = []
    try:
        for row in _rows(content, separator, strict=True):
            widths.append(len(row))
    except csv.Error:
        raise TableError(
            f"{source}, row {len(widths) + 1}: a quotation mark opens a cell and does not close at "
            'its end. Remove it, or quote the whole cell and write "" for a mark inside.'
        ) from None
    return np.array(widths)
