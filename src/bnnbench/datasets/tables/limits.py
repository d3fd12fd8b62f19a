"""The sizes that a table may have. The upper ones are checked before its cells are parsed."""

from bnnbench.datasets.tables.table import TableError

FEWEST_ROWS = 10
MOST_ROWS = 5_000_000
MOST_COLUMNS = 10_000
MOST_CELLS = 100_000_000  # of the file, and of the model's inputs
MOST_BYTES = 2_000_000_000
MOST_LEVELS = 1000
LARGEST_NUMBER = 1e100  # sums of squares must not overflow

_FIX = "Use a sample of the rows, or fewer columns."


def check_bytes(source: str, size: int) -> None:
    if size > MOST_BYTES:
        raise TableError(
            f"{source}: it holds {size:,} bytes, and the limit is {MOST_BYTES:,}. {_FIX}"
        )


def check_shape(source: str, rows: int, columns: int) -> None:
    for size, limit, unit in (
        (rows, MOST_ROWS, "rows"),
        (columns, MOST_COLUMNS, "columns"),
        (rows * columns, MOST_CELLS, "cells"),
    ):
        if size > limit:
            raise TableError(
                f"{source}: it has {size:,} {unit}, and the limit is {limit:,}. {_FIX}"
            )
