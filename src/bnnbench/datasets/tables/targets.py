"""A table's target: whether it holds numbers or labels, and its value in each row."""

from dataclasses import replace

import numpy as np

from bnnbench.datasets.tables.columns import read_feature, read_labels
from bnnbench.datasets.tables.dates import looks_like_dates
from bnnbench.datasets.tables.layout import refuse_sum
from bnnbench.datasets.tables.names import level_positions
from bnnbench.datasets.tables.numbers import looks_numeric, read_numbers
from bnnbench.datasets.tables.sheet import Sheet, matches, text_of
from bnnbench.datasets.tables.table import Feature

MOST_CLASSES = 100
_OTHER_COLUMN = "If this column is not the one to predict, set `target`."


def holds_labels(sheet: Sheet, target: str) -> bool:
    """Whether a target that the user has not called one or the other is taken for classes."""
    cells = sheet.column(target)
    return target in sheet.labelled or not (looks_numeric(cells) or looks_like_dates(cells))


def classes_in(sheet: Sheet, target: str) -> tuple[str, ...]:
    """Return a target's labels in order: by value if all are numbers, so that 10 comes after 9."""
    feature = read_labels(sheet, target)
    labels, rows = feature.levels, int((~feature.missing).sum())
    if len(labels) > min(MOST_CLASSES, max(2, rows / 2)):
        raise sheet.error(
            target,
            f"it has {len(labels):,} different labels in {rows:,} rows. A target may have at most "
            f"{MOST_CLASSES} classes, with two rows for each on average. Merge the rare ones. "
            f"{_OTHER_COLUMN}",
        )
    if len(labels) < 2:
        problem = f"the target is {repr(labels[0]) if labels else 'empty'} in every row"
        raise sheet.error(target, f"{problem}, so there is nothing to learn. {_OTHER_COLUMN}")
    cells = text_of(sheet.column(target))[~feature.missing]
    are_numbers = matches(cells, r"-?[0-9]+(\.[0-9]+)?").all()
    return tuple(sorted(labels, key=float)) if are_numbers else labels


def read_target(sheet: Sheet, target: str, classes: tuple[str, ...]) -> Feature:
    """Return the target's numbers, or its positions in `classes`."""
    if not classes:
        fix = f"If it holds labels, set `task` to classes. {_OTHER_COLUMN}"
        numbers = read_numbers(sheet, target, fix=fix).without_codes(sheet.not_missing)
        refuse_sum(sheet.take(~numbers.missing), target, numbers.values[~numbers.missing])
        return numbers
    feature = read_feature(replace(sheet, not_missing=classes), target, "category")
    found = level_positions(feature.levels, classes)
    positions = np.append(found, -1)[feature.values]
    problem = "is not a class of the training file. Correct it, or delete the row."
    sheet.refuse(target, (positions < 0) & ~feature.missing, problem)
    read_as = {a: classes[i] for a, i in zip(feature.levels, found, strict=True) if a != classes[i]}
    read_as |= dict.fromkeys(set(text_of(sheet.column(target))[feature.missing]) & {"NA"}, "")
    return Feature(target, "category", positions, classes, read_as=read_as)
