"""Text files: finding their separator, and cutting them into cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import pandas as pd

from bnnbench.core.errors import TableError
from bnnbench.datasets.tables.layout import Hints, find_table
from bnnbench.datasets.tables.sheet import TEXT, Sheet, check_size

# The first wins a tie: commas and spaces also occur inside cells, and the others rarely do.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_SAMPLE_LINES = 200
_TWO_NUMBERS = rb"(?m)^ *-?[0-9.]+ (?![0-9]{3}\b) *-?[0-9.]+[ \t]"  # but not 1 234


def read_delimited(source: str, content: bytes, encoding: str, hints: Hints) -> Sheet:
    """Read the table in UTF-8 text with plain line ends. `encoding` is what the file had."""
    if declared := re.match(rb'"?sep=([\t;|,])"?\n', content):  # a hint that Excel understands
        separator, content = declared[1].decode(), content[declared.end() - 1 :]
    else:
        separator = _find_separator(content, hints.decimal)
    content = _tidy(content, separator)
    if quotes_na := b'"NA"' in content:  # a label then: R writes a missing value without quotes
        content = re.sub(
            rb"(?<![^\n%b])NA(?![^\n%b])" % ((separator.encode(),) * 2), b"NaN", content
        )
    widths = _count_cells(source, content, separator)
    columns = max([1, *widths])
    check_size(source, len(widths), columns)
    # pandas takes the number of columns from the first row, so it is given one of full length.
    cells = pd.read_csv(
        io.BytesIO(separator.join(map(str, range(columns))).encode() + b"\n" + content),
        sep=separator,
        dtype=TEXT,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    cells.index += 1
    reading = (f"{encoding} text separated by {_SEPARATORS[separator]}",)
    grid = Sheet(source, cells, usually_points=separator in ", ", reading=reading)
    grid = replace(grid, not_missing=("NA",) * quotes_na)
    # Between commas, a cell too many is likelier a decimal comma, unless R's quotes show.
    may_name_rows = separator != "," or b'\n"' in content
    return find_table(grid, hints, pd.Series(widths, cells.index), may_name_rows)


def _find_separator(content: bytes, decimal: str | None) -> str:
    """Return the separator that gives the largest share of rows the same number of cells."""
    lines = (line for line in io.BytesIO(content) if line.strip())
    sample = b"".join(islice(lines, _SAMPLE_LINES))

    def agreement(separator: str) -> float:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):
            for row in _rows(_tidy(sample, separator), separator, strict=False):
                widths[len(row)] += 1
        width = max(widths, key=lambda width: (widths[width], width), default=0)
        return widths[width] / widths.total() if width > 1 else 0

    commas_are_decimal = decimal == "," and b'"' not in sample
    separators = [s for s in _SEPARATORS if s != "," or not commas_are_decimal]
    if 2 * len(re.findall(_TWO_NUMBERS, sample)) > sample.count(b"\n"):
        separators.insert(0, " ")  # aligned numbers, perhaps with a tab before a last label
    return max(separators, key=agreement)


def _tidy(content: bytes, separator: str) -> bytes:
    """Remove comment marks, and the spaces that would pass for cells or for text after a quote."""
    if separator == " ":
        content = b"\n".join(line.strip() for line in content.replace(b"\t", b" ").split(b"\n"))
    elif b'" ' in content:
        content = re.sub(rb'" +(?=[%b\n]|\Z)' % separator.encode(), b'"', content)
    # NumPy and gnuplot write the header as a comment. "# of rooms" is a name.
    top = re.match(rb"(?:#.*\n|\n)*", content)[0]  # type: ignore[index]
    mark = rb"(?m)^# " if separator == " " else rb"(?m)^# (?!of |[-0-9])"
    body = content[len(top) :]
    return re.sub(mark, b"", top) + (re.sub(rb"\n# .*", b"\n", body) if separator == " " else body)


def _rows(content: bytes, separator: str, strict: bool) -> Iterator[list[str]]:
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _count_cells(source: str, content: bytes, separator: str) -> list[int]:
    """Count each row's cells. pandas would pad a short row, or let a stray quote swallow rows."""
    widths: list[int] = []
    try:
        for row in _rows(content, separator, strict=True):
            widths.append(len(row))
    except csv.Error:
        raise TableError(
            f"{source}, row {len(widths) + 1}: a quotation mark opens a cell and does not close at "
            'its end. Remove it, or quote the whole cell and write "" for a mark inside.'
        ) from None
    return widths
