"""Finding the table within a grid of cells: its header, its blank parts and its totals.

A first row of numbers is the header if `header` is true, a setting names one of its cells, or it
has a blank cell above row numbers. pandas' `0,1,2` is the header above an index or text, beside a
name, or far outside its columns; otherwise the user is asked, as for rising numbers such as years.
In a table of only labels, the first row is data if most of its cells recur in their columns.
"""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bnnbench.core.errors import TableError
from bnnbench.core.wording import count
from bnnbench.datasets.tables.names import fold, positional_name
from bnnbench.datasets.tables.numbers import ANY_NUMBER
from bnnbench.datasets.tables.sheet import FEWEST_ROWS, MISSING_NUMBER, Sheet, matches, text_of

_TOP_ROWS = 100
_NUMBER = re.compile(ANY_NUMBER)
_TOTAL = r"(?i:(?:grand |sub)?totals?|sum|summe|gesamt|mean|average|median):?"
_LAST_ROWS = 3
_SUMMARY = "looks like part of a summary of the rows above. Delete the row."


@dataclass(frozen=True)
class Hints:
    """What the user stated about a file, and the column names that it should have."""

    expected: Collection[str] = ()
    sheet: str | None = None
    decimal: str | None = None
    header: bool | None = None
    missing_codes: tuple[str, ...] = ()
    must_have_sheet: bool = True
    keeps_empty_rows: bool = False  # so that predictions line up with the file's rows


def find_table(
    grid: Sheet, hints: Hints, widths: pd.Series | None = None, may_name_rows: bool = False
) -> Sheet:
    """Name the columns and keep the data rows. `widths` are the rows' lengths in a text file."""
    filled = np.array([(text_of(cells) != "").to_numpy(bool) for _, cells in grid.cells.items()]).T
    if not filled.any():
        raise TableError(f"{grid.source}: it is empty. Save or export it again.")
    rows = np.flatnonzero(filled.any(axis=1))
    top = np.array(
        [text_of(c).tolist() for _, c in grid.cells.iloc[rows[:_TOP_ROWS]].items()], "O"
    ).T
    found = _find_start(top, hints.header, {fold(name) for name in hints.expected})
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
    if hints.keeps_empty_rows:  # those that have their separators, since a blank line is no row
        below = np.arange(
            rows[0] if not has_header else grid.cells.index.get_loc(place) + 1, len(filled)
        )
        is_whole = widths is None or (widths.iloc[below] >= widths[place]).to_numpy()
        is_alone = (filled[rows].any(axis=0).sum() == 1) & (below < rows[-1])
        rows = np.union1d(rows, below[is_whole | is_alone])

    titles = top[start] if has_header else np.full(filled.shape[1], "", object)
    # R writes no cell at all above its row names.
    if widths is not None and may_name_rows and has_header and titles[0]:
        labels, last = text_of(grid.cells.iloc[rows, 0]), widths[place]
        all_longer = filled[rows, last:].any(axis=1).all() and (widths.iloc[rows] == last + 1).all()
        if all_longer and labels.is_unique and not matches(labels, r"-?\d*[.,]\d+").any():
            titles = np.roll(titles, 1)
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
    """Stop at a repeated column name, which pandas would number without a word."""
    for name, times in Counter(names).items():
        if times > 1:
            raise TableError(
                f"{place}: {times} columns are named {name!r}. Give each its own name."
            )


def _find_start(
    top: np.ndarray, header: bool | None, expected: set[str]
) -> tuple[int, bool] | None:
    """Return the table's first row and whether it is a header, or None where that is unclear."""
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
    if not numeric.any():  # labels recur in their columns, and names do not
        recurs = np.transpose([pd.Index(column).duplicated(keep=False) for column in top.T])
        is_data = wide & ((recurs & filled).sum(axis=1) > filled.sum(axis=1) / 2)
    distinct = np.array([len(set(row) - {""}) for row in top])
    known = np.array([len(expected.intersection(map(fold, row))) for row in top])
    named = [i for i in range(len(top)) if wide[i] and known[i] and (i == first or not is_data[i])]
    above_data = range(is_data.argmax() if is_data.any() else len(top))
    if candidates := named or [i for i in above_data if wide[i]]:
        # The earliest of equals: a row of units below it is then refused, not taken for names.
        return max(candidates, key=lambda i: (known[i], distinct[i])), True
    if header:
        return first, True
    used = filled[first:].any(axis=0)
    named_by_numbers = _numbers_are_names(top[first:, used], is_word[first, used], numeric[used])
    if named_by_numbers is None or (first and not named_by_numbers):
        return None
    return first, named_by_numbers


def _numbers_are_names(top: np.ndarray, is_word: np.ndarray, numeric: np.ndarray) -> bool | None:
    """Whether a first row of mostly numbers is a header, or None where that is unclear."""
    values = pd.DataFrame(top).replace(",", ".", regex=True).apply(pd.to_numeric, errors="coerce")
    head, low, high = values.iloc[0], values[1:].min(), values[1:].max()
    far = (np.maximum(low - head, head - high) > high - low)[high > low]
    stands_out = len(top) > FEWEST_ROWS and far.mean() > 0.5
    new_word = is_word & ~(top[0] == top[1:]).any(axis=0)
    names, index = head.dropna(), top[1:, 0]
    ordered = names.is_monotonic_increasing or names.is_monotonic_decreasing
    # Years, wavelengths or the numbers of the columns.
    could_be_names = names.is_unique and (ordered or (names % 1 == 0).all())
    # pandas counts 0, 1, 2, … and columns that were added later have words.
    counted = len(names) > 1 and list(top[0][~new_word & (top[0] != "")]) == [
        str(number) for number in range(len(names))
    ]
    if not top[0, 0] and len(set(index) - {""}) == len(index) > 1 and could_be_names:
        steps = values[0][1:].diff()[1:]
        if counted or ((steps == 1).all() and low[0] in (0, 1)):
            return True  # pandas and R leave the name of their index blank
        if not numeric[0]:
            return None
    if counted and all(top[0]):
        return True if stands_out or (new_word == numeric).any() else None
    if new_word.any():  # which is no surprise in a column of identifiers
        return None if could_be_names or stands_out or new_word[numeric].any() else False
    return None if stands_out and could_be_names and ordered and len(names) > 1 else False


def _refuse_ragged(sheet: Sheet, widths: pd.Series, width: int, filled: np.ndarray) -> None:
    """Refuse a row with a cell too many or too few, which would shift its neighbours."""
    ragged = (widths.to_numpy() < width) & filled.any(axis=1) | filled[:, width:].any(axis=1)
    if ragged.any():
        row = widths.index[ragged.argmax()]
        raise TableError(
            f"{sheet.source}, row {row}: it has {count(widths[row], 'cell')}, and the table has "
            f"{count(width, 'column')}. Give the row one cell for each column, quote text that "
            "contains the separator, or delete the row if it is not data."
        )


def refuse_labelled_totals(sheet: Sheet) -> None:
    """Stop at a last row called Total or the like, which would be an extreme training point."""
    for name, cells in sheet.cells.items():
        if matches(text_of(cells.iloc[-_LAST_ROWS:]), _TOTAL).any():
            labelled = matches(text_of(cells), _TOTAL)
            # A word that also occurs further up is a category, such as an "average" rating.
            if labelled[:-_LAST_ROWS].size and not labelled[:-_LAST_ROWS].any():
                sheet.refuse(name, labelled, _SUMMARY)


def refuse_sum(sheet: Sheet, name: str, values: np.ndarray) -> None:
    """Stop at a last value that is the sum of those above it."""
    above = values[:-1]
    if len(above) < FEWEST_ROWS or abs(values[-1]) <= np.abs(above).max():
        return
    if np.isclose(values[-1], above.sum(), rtol=1e-6, atol=0):
        sheet.refuse(name, np.arange(len(values)) == len(above), _SUMMARY)
