"""Finding the table within a grid of cells: its header, and the rows and columns that are blank."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from bnnbench.core.wording import count
from bnnbench.datasets.tables.names import fold, positional_name
from bnnbench.datasets.tables.numbers import ANY_NUMBER, MISSING_NUMBER
from bnnbench.datasets.tables.sheet import Sheet, text_of
from bnnbench.datasets.tables.table import TableError

_TOP_ROWS = 100
_NUMBER = re.compile(ANY_NUMBER)


def find_table(
    grid: Sheet, header: bool | None, expected: Collection[str], widths: pd.Series | None = None
) -> Sheet:
    """Name the columns and keep the data rows.

    `expected` are names that the header should have. `widths` are the rows' lengths in a text file.
    """
    filled = np.array([(text_of(cells) != "").to_numpy(bool) for _, cells in grid.cells.items()]).T
    if not filled.any():
        raise TableError(f"{grid.source}: it is empty. Save or export it again.")
    rows = np.flatnonzero(filled.any(axis=1))
    top = np.array(
        [text_of(c).tolist() for _, c in grid.cells.iloc[rows[:_TOP_ROWS]].items()], "O"
    ).T
    found = _find_start(top, header, {fold(name) for name in expected})
    if found is None:
        raise TableError(
            f"{grid.source}, row {grid.cells.index[rows[0]]}: it is unclear whether the table "
            "starts with column names or with data. Set `header` to true or false."
        )
    start, has_header = found
    place = grid.cells.index[rows[start]]
    rows = rows[start + has_header :]
    if not rows.size:
        raise TableError(f"{grid.source}: there are no rows of data below row {place}.")

    titles = top[start] if has_header else np.full(filled.shape[1], "", object)
    columns = np.flatnonzero((titles != "") | filled[rows].any(axis=0))
    # Breaks in a name would end up in the lines of logs and captions.
    names = [" ".join(titles[c].splitlines()) or positional_name(i) for i, c in enumerate(columns)]
    refuse_duplicates(f"{grid.source}, row {place}", names)
    reading = [f"header in row {place}" if has_header else "no header"]
    if start:
        reading.append(f"{count(start, 'row')} above the table skipped")
    sheet = replace(
        grid,
        cells=grid.cells.iloc[rows, columns].set_axis(names, axis="columns"),
        has_header=has_header,
        reading=(*grid.reading, *reading),
    )
    if widths is not None:
        width = np.flatnonzero(titles != "")[-1] + 1 if has_header else widths[place]
        _refuse_ragged(sheet, widths.iloc[rows], min(width, columns[-1] + 1), filled[rows])
    # R and pandas leave the name of their index, the first column, blank.
    for name, column in zip(names[1:], columns[1:], strict=True):
        if has_header and not titles[column]:
            problem = f"has no column name above it in row {place}. Name the column, or delete it."
            sheet.refuse(name, filled[rows, column], problem)
    return sheet


def refuse_duplicates(place: str, names: list[str]) -> None:
    for name, times in Counter(names).items():
        if times > 1:
            raise TableError(
                f"{place}: {times} columns are named {name!r}. Give each its own name."
            )


def _find_start(
    top: np.ndarray, header: bool | None, expected: set[str]
) -> tuple[int, bool] | None:
    """The table's first row and whether it is a header, or None where that is unclear."""
    filled = top != ""
    is_number = np.vectorize(lambda cell: bool(_NUMBER.fullmatch(cell)))(top)
    is_word = ~is_number & ~np.vectorize(MISSING_NUMBER.__contains__)(top)
    body = slice(len(top) // 2, None)
    numeric = is_number[body].sum(axis=0) > is_word[body].sum(axis=0)
    numbers, words = is_number[:, numeric].sum(axis=1), is_word[:, numeric].sum(axis=1)
    # Titles and export details are narrower than the table.
    wide = 2 * filled.sum(axis=1) > np.median(filled[body].sum(axis=1))
    wide |= filled[:, 1:].all(axis=1)  # an index may have no name
    first = int(wide.argmax())
    if header is False:
        return int((wide | (numbers > 0)).argmax()), False

    is_data = wide & (numbers > words)
    distinct = np.array([len(set(row) - {""}) for row in top])
    known = np.array([len(expected.intersection(map(fold, row))) for row in top])
    named = [i for i in range(len(top)) if wide[i] and known[i] and (i == first or not is_data[i])]
    above_data = range(is_data.argmax() if is_data.any() else len(top))
    if candidates := named or [i for i in above_data if wide[i]]:
        # The earliest of equals: a row of units below it is then refused, not taken for names.
        return max(candidates, key=lambda i: (known[i], distinct[i])), True
    if header:
        return first, True

    unique_words = is_word[first] & ~(top[first] == top[first + 1 :]).any(axis=0)
    counts_up = top.shape[1] > 2 and list(top[first]) == list(map(str, range(top.shape[1])))
    return None if first or unique_words.any() or counts_up else (first, False)


def _refuse_ragged(sheet: Sheet, widths: pd.Series, width: int, filled: np.ndarray) -> None:
    """A cell too many or too few moves its neighbours into the wrong columns."""
    ragged = (widths.to_numpy() < width) | filled[:, width:].any(axis=1)
    if ragged.any():
        row = widths.index[ragged.argmax()]
        raise TableError(
            f"{sheet.source}, row {row}: it has {count(widths[row], 'cell')}, and the table has "
            f"{count(width, 'column')}. Give the row one cell for each column, quote text that "
            "contains the separator, or delete the row if it is not data."
        )
