"""Matching the names of columns and categories as people type them."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from bnnbench.core.errors import TableError
from bnnbench.core.wording import choices, listing


def fold(name: str) -> str:
    """Return a key that ignores case, spacing, a comment mark and how Unicode composes a letter."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removeprefix("# ")


def fold_level(level: str) -> str:
    """Return a key like `fold`'s that also ignores a final stop and a number's or flag's form."""
    level = {"true": "1", "false": "0"}.get(level, level)
    if level.isdecimal():  # long codes would collide as floats
        return fold(level).lstrip("0") or "0"
    try:
        return repr(float(level.replace(",", "."))).removesuffix(".0")
    except ValueError:
        return fold(level).removesuffix(".") or level


def level_positions(labels: Sequence[str], levels: Sequence[str]) -> np.ndarray:
    """Return each label's level, or -1. Another spelling counts if it fits only one level."""
    exact = {level: i for i, level in enumerate(levels)}
    spellings = Counter(map(fold_level, levels))
    loose = {key: i for level, i in exact.items() if spellings[key := fold_level(level)] == 1}
    return np.array([exact.get(label, loose.get(fold_level(label), -1)) for label in labels], int)


def positional_name(position: int) -> str:
    """Return the name of a column that has none."""
    return f"column {position + 1}"


def name_rows(numbers: np.ndarray, noun: str = "row") -> str:
    """Write row numbers as in "rows 4, 9 and 12", with a count for all but the first five."""
    more = [f"{len(numbers) - 5:,} more"] if len(numbers) > 5 else []
    return f"{noun}{'s' if len(numbers) > 1 else ''} {listing([*numbers[:5], *more])}"


def find(wanted: str, names: Sequence[str], source: str, what: str = "column") -> str:
    """Return the one of `names` that is meant. An exact match wins over another letter case."""
    if wanted in names:
        return wanted
    matches = [name for name in names if fold(name) == fold(wanted)]
    if not matches:
        raise TableError(f"{source}: there is no {what} {wanted!r}. {choices(wanted, names)}")
    if len(matches) > 1:
        raise TableError(
            f"{source}: {wanted!r} could be the {what} {listing(map(repr, matches), 'or')}. "
            "Spell it exactly as one of them."
        )
    return matches[0]
