"""Numbers as text, with the digits that their size or their error supports.

A report has one meaning for each notation: ± is 2 SD across seeds, and a number in parentheses
after a mean is its standard error.
"""

import math
from collections.abc import Sequence

import numpy as np

from bnnbench.report.results.model import Estimate

MISSING = "–"
_PLAIN = (1e-5, 1e7)  # outside this range a number gets an exponent


def _format(value: float) -> str:
    """Choose two decimals; more to show two digits of a small number, and none for a large one."""
    size = float(f"{abs(value):.4g}")  # so that 0.00999999 counts as 0.01
    if size and not _PLAIN[0] <= size < _PLAIN[1]:
        return ".2e"
    if size >= 1000:
        return ",.0f"
    return f".{max(2, 1 - math.floor(math.log10(size))) if size else 2}f"


def _print(value: float, form: str) -> str:
    return format(value, f"z{form}").replace("-", "−")


def number(value: float, decimals: int | None = None) -> str:
    """Print a number with a true minus sign, or a dash if it is not finite."""
    return plus_minus(value, None, decimals)


def rounded(value: float) -> str:
    """Print three significant digits, for a sentence."""
    if value and not _PLAIN[0] <= abs(value) < 1e15:
        return _print(value, ".3g")
    return _print(float(f"{value:.3g}"), ",.15g")


def share(value: float, decimals: int = 0) -> str:
    """Print a percentage, with more decimals if it would otherwise pass for none or for all."""
    while decimals < 3 and 5e-6 < value < 1 - 5e-6 and round(100 * value, decimals) in (0, 100):
        decimals += 1
    return _print(value, f".{decimals}%") if math.isfinite(value) else MISSING


def plus_minus(mean: float, spread: float | None, decimals: int | None = None) -> str:
    """Print 2.94 ± 0.12. `decimals` is for a quantity without units, of which 0.01 is not small."""
    if not math.isfinite(mean):
        return MISSING
    form = f".{decimals}f" if decimals is not None and abs(mean) < 1000 else _format(mean)
    return " ± ".join(_print(value, form) for value in (mean, spread) if value is not None)


def _decimals(error: float) -> int:
    """Return the decimals that show two digits of an error below 3 × 10ⁿ, and one of any other."""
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
    """Print a value with the digits that its standard error supports."""
    return _print(value, _form_for(value, error)) if math.isfinite(value) else MISSING


def with_error(mean: float, error: float | None, typical: float | None = None) -> str:
    """Print 2.94 (0.03). `typical` is the usual error in its column."""
    if error is None or not math.isfinite(mean + error):
        return number(mean)
    form = _form_for(mean, error, typical)
    return f"{_print(mean, form)} ({_print(error, form)})"


def with_errors(column: Sequence[Estimate]) -> list[str]:
    """Print a column of means with their errors, in digits that suit the median error."""
    errors = [found.standard_error for found in column if 0 < found.standard_error < math.inf]
    typical = float(np.median(errors)) if errors else None
    return [with_error(found.mean, found.standard_error, typical) for found in column]


def interval(found: Estimate) -> str:
    """Print 2.88 to 3.00."""
    if not math.isfinite(found.lower + found.upper):
        return MISSING
    return " to ".join(to_error(end, found.standard_error) for end in (found.lower, found.upper))


def p_value(p: float) -> str:
    """Print three decimals up to 0.1, so that a value near 0.05 shows on which side it is."""
    return "< 0.001" if p < 0.001 else number(p, 3 if p < 0.1 else 2)


def across_seeds(values: np.ndarray, decimals: int | None = None) -> str:
    """Print the mean ± 2 SD of the seeds' values, or the one value of a single seed."""
    if not len(values):
        return MISSING
    return plus_minus(values.mean(), 2 * values.std(ddof=1) if len(values) > 1 else None, decimals)


def pooled(means: np.ndarray, sds: np.ndarray) -> str:
    """Print the mean ± 2 SD of a posterior, whose variance is that within runs plus that across."""
    variance = np.mean(sds**2) + (means.var(ddof=1) if len(means) > 1 else 0)
    return plus_minus(means.mean(), 2 * math.sqrt(variance) or None)
