"""Rows of totals below the data, which would otherwise be trained on as extreme points."""

import numpy as np

from bnnbench.datasets.tables.limits import FEWEST_ROWS
from bnnbench.datasets.tables.sheet import Sheet, matches, text_of

_LABEL = r"(?i:(?:grand |sub)?totals?|sum|summe|gesamt|mean|average|median):?"
_LAST_ROWS = 3
_PROBLEM = "looks like part of a summary of the rows above. Delete the row."


def refuse_labelled_totals(sheet: Sheet) -> None:
    for name, cells in sheet.cells.items():
        if matches(text_of(cells.iloc[-_LAST_ROWS:]), _LABEL).any():
            labelled = matches(text_of(cells), _LABEL)
            # A word that also occurs further up is a category, such as an "average" rating.
            if labelled[:-_LAST_ROWS].size and not labelled[:-_LAST_ROWS].any():
                sheet.refuse(name, labelled, _PROBLEM)


def refuse_sum(sheet: Sheet, name: str, values: np.ndarray) -> None:
    above, last = values[:-1], values[-1]
    if len(above) < FEWEST_ROWS or abs(last) <= np.abs(above).max():
        return
    if np.isclose(last, above.sum(), rtol=1e-6, atol=0):
        sheet.refuse(name, np.arange(len(values)) == len(above), _PROBLEM)
