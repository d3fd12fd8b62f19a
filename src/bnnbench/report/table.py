"""A table as plain text in cells, and its numbers. `latex` and `html` each escape and set it.

A report has one meaning for each notation: ± is 2 SD across seeds, and a number in parentheses
after a mean is its standard error.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bnnbench.metrics.significance import noise_of
from bnnbench.report.results import Estimate

Row = Sequence[str]
MISSING = "–"
_PLAIN = (1e-5, 1e7)  # outside this range a number gets an exponent


class Bold(str):
    """A cell to be set in bold."""


class Underlined(str):
    """A cell to be underlined."""


@dataclass(frozen=True)
class Table:
    name: str  # of its file
    caption: str
    header: Row
    parts: dict[str, list[Row]]  # by heading, which may be empty
    text_columns: int = 1  # this many are flush left, and the rest flush right
    may_span: bool = False  # both columns of a two-column page, if it is too wide for one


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


def _decimals(error: float) -> int:
    """To show two digits of an error that begins with 1 or 2, and one of any other."""
    return -math.floor(math.log10(error / 2.95))


def _form_for(value: float, error: float | None, typical: float | None = None) -> str:
    """An error that is only rounding, as between equal models, says nothing about digits."""
    if not error or not 1e-9 * abs(value) < error < math.inf:
        return _format(value)
    if max(abs(value), error) >= _PLAIN[1] or max(abs(value), error) < _PLAIN[0]:
        return ".2e"
    own = _decimals(error)
    # A column's digits line up, unless this error would then show none, or over three.
    one_digit = -math.floor(math.log10(error))
    decimals = min(max(_decimals(typical), one_digit), one_digit + 2) if typical else own
    return f",.{max(decimals, 0)}f"


def to_error(value: float, error: float | None) -> str:
    """With the digits that its standard error supports."""
    return _print(value, _form_for(value, error)) if math.isfinite(value) else MISSING


def with_error(mean: float, error: float | None, typical: float | None = None) -> str:
    """Such as 2.94 (0.03). `typical` is the usual error in its column."""
    if error is None or not math.isfinite(mean + error):
        return number(mean)
    form = _form_for(mean, error, typical)
    return f"{_print(mean, form)} ({_print(error, form)})"


def with_errors(column: Sequence[Estimate]) -> list[str]:
    """The same for a column, whose digits suit its median error."""
    errors = [found.standard_error for found in column if 0 < found.standard_error < math.inf]
    typical = float(np.median(errors)) if errors else None
    return [with_error(found.mean, found.standard_error, typical) for found in column]


def interval(lower: float, upper: float, error: float) -> str:
    """Such as 2.88 to 3.00."""
    if not math.isfinite(lower + upper):
        return MISSING
    return f"{to_error(lower, error)} to {to_error(upper, error)}"


def p_value(p: float) -> str:
    """With three decimals up to 0.1, so that one near 0.05 shows its side."""
    return "< 0.001" if p < 0.001 else number(p, 3 if p < 0.1 else 2)


def two_sd(values: np.ndarray) -> float | None:
    """Of a sample; None for one value."""
    return 2 * float(values.std(ddof=1)) if len(values) > 1 else None


def standard_error(values: np.ndarray, overlap: float = 0.0) -> float | None:
    """Of their mean; None for one. `overlap` is a `Design`'s, for values from resampled splits."""
    return math.sqrt(noise_of(values, overlap).variance) if len(values) > 1 else None


def pooled_two_sd(means: np.ndarray, sds: np.ndarray) -> float | None:
    """For a quantity with a posterior: its variance within runs plus that across them."""
    variance = np.mean(sds**2) + (means.var(ddof=1) if len(means) > 1 else 0)
    return 2 * math.sqrt(variance) if variance else None
