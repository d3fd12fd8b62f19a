"""A table as plain text in cells, and its numbers. `latex` and `html` each escape and set it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

Row = Sequence[str]
MISSING = "–"
_PLAIN = (1e-5, 1e7)  # outside this range a number gets an exponent


class Bold(str):
    """A cell to be set in bold."""


@dataclass(frozen=True)
class Table:
    name: str  # of its file
    caption: str
    header: Row
    parts: dict[str, list[Row]]  # by heading, which may be empty
    text_columns: int = 1  # this many are flush left, and the rest flush right


def _format(value: float) -> str:
    """Two decimals; more to show two digits of a small number, and none for a large one."""
    size = float(f"{abs(value):.4g}")  # so that 0.00999999 counts as 0.01
    if size and not _PLAIN[0] <= size < _PLAIN[1]:
        return ".2e"
    if size >= 1000:
        return ",.0f"
    return f".{max(2, 1 - math.floor(math.log10(size))) if size else 2}f"


def _print(value: float, form: str) -> str:
    return format(value, f"z{form}").replace("-", "−")


def number(value: float, decimals: int | None = None) -> str:
    """With a true minus sign, and a dash for one that is not finite."""
    return plus_minus(value, None, decimals)


def plus_minus(mean: float, spread: float | None, decimals: int | None = None) -> str:
    """`decimals` is for quantities that have no units, where a value near 0 is not small."""
    if not math.isfinite(mean):
        return MISSING
    form = f".{decimals}f" if decimals is not None and abs(mean) < 1000 else _format(mean)
    return " ± ".join(_print(value, form) for value in (mean, spread) if value is not None)


def two_sd(values: np.ndarray) -> float | None:
    """Of a sample; None for one value."""
    return 2 * float(values.std(ddof=1)) if len(values) > 1 else None


def standard_error(values: np.ndarray) -> float | None:
    """Of the mean of independent values; None for one."""
    return float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else None


def pooled_two_sd(means: np.ndarray, sds: np.ndarray) -> float | None:
    """For a quantity with a posterior: its variance within runs plus that across them."""
    variance = np.mean(sds**2) + (means.var(ddof=1) if len(means) > 1 else 0)
    return 2 * math.sqrt(variance) if variance else None
