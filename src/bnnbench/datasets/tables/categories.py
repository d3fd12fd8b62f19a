"""Columns of labels."""

import re
import unicodedata

import numpy as np
import pandas as pd

from bnnbench.datasets.tables.names import fold_level
from bnnbench.datasets.tables.sheet import MISSING, Sheet, text_of
from bnnbench.datasets.tables.table import MISSING_CODE, Feature

_WHOLE_WITH_POINT = re.compile(r"(-?\d+)\.0")


def read_categories(sheet: Sheet, name: str) -> Feature:
    """The levels are sorted, so that the order of the rows does not matter."""
    codes, spellings = pd.factorize(text_of(sheet.cells[name]))
    labels = [_label(spelling) for spelling in spellings.tolist()]
    levels = tuple(sorted(set(labels).difference(MISSING)))
    return Feature(name, "category", recode(labels, levels)[codes], levels)


def recode(labels: list[str], levels: tuple[str, ...]) -> np.ndarray:
    positions = {level: i for i, level in enumerate(levels)}
    return np.array([positions.get(label, MISSING_CODE) for label in labels], np.int32)


def refuse_near_duplicates(sheet: Sheet, feature: Feature) -> None:
    """North and north are one place, but AA and Aa are two genotypes: only the user can tell."""
    counts = np.bincount(feature.values[~feature.missing], minlength=len(feature.levels))
    commonest: dict[str, str] = {}
    for code in np.argsort(-counts, kind="stable"):
        level = feature.levels[code]
        usual = commonest.setdefault(fold_level(level), level)
        if usual != level:
            sheet.refuse(
                feature.name,
                feature.values == code,
                f"is nearly the same as {usual!r}. Spell them alike, or list the column under "
                "`categorical` to keep them apart.",
            )


def _label(text: str) -> str:
    """Undo what depends only on the program that saved the file: TRUE or True, 3 or 3.0."""
    if text.lower() in ("true", "false"):
        return text.lower()
    if whole := _WHOLE_WITH_POINT.fullmatch(text):
        return whole[1]
    return " ".join(unicodedata.normalize("NFC", text).split())
