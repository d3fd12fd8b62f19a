"""Scales and limits for axes whose values can be far apart."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from bnnbench.report.results.model import Estimate
from bnnbench.report.text.numbers import rounded

_CRUSHED = 10  # values whose range is this many times that of their closer half need a log scale
# A skewed target has more than few values, a tail so many times as long as its other one, and
# values so many times as large as others, or else a logarithm would change little.
_FEW_VALUES, _LONG_TAIL, _LEAST_SPAN = 20, 2.5, 5


def _tick_label(value: float, _: float | None = None) -> str:
    if value and not 1e-3 <= abs(value) < 1e4:
        mantissa, exponent = f"{value:e}".split("e")
        factor = {1: "", -1: "-"}.get(float(mantissa), rf"{float(mantissa):g}\times")  # type: ignore[call-overload]
        return f"${factor}10^{{{int(exponent)}}}$"
    return f"{value:g}".replace("-", "−")


def log_axis(
    axes: Axes, name: str, values: np.ndarray, most_ticks: int = 7, power: int = 0
) -> None:
    """Give an axis a log scale that fits these values, or a symmetric one if any is not above 0.

    A symmetric one is linear up to this `power` of ten.
    """
    axis, set_scale = (
        (axes.xaxis, axes.set_xscale) if name == "x" else (axes.yaxis, axes.set_yscale)
    )
    values = values[np.isfinite(values)]
    is_positive = values.min() > 0
    set_scale("log") if is_positive else set_scale("symlog", linthresh=10.0**power, linscale=0.6)
    scale = axis.get_transform()
    low, high = scale.transform(np.array([values.min(), values.max()]))
    margin = max(0.05 * (high - low), 0.01)
    low, high = scale.inverted().transform(np.array([low - margin, high + margin]))
    axes.set(**{f"{name}lim": (low, high)})

    def candidates(multiples: tuple[int, ...]) -> list[float]:
        sizes = [m * 10.0**e for e in range(-30 if is_positive else power, 39) for m in multiples]
        return [t for t in sorted([0, *sizes, *(-s for s in sizes)]) if low <= t <= high]

    ticks = candidates((1, 2, 5))
    if len(ticks) > most_ticks:
        ticks = candidates((1, 3))
    if len(ticks) > most_ticks:
        ticks = candidates((1,))
        stride = math.ceil(len(ticks) / most_ticks)
        ticks = ticks[ticks.index(0) % stride if 0 in ticks else 0 :: stride]
    axis.set_major_locator(ticker.FixedLocator(ticks) if len(ticks) > 2 else ticker.MaxNLocator(4))
    axis.set_major_formatter(_tick_label)
    axis.set_minor_locator(ticker.NullLocator())


def is_skewed(y: np.ndarray) -> bool:
    """Say whether a long tail would crush most of these values against one end of an axis."""
    low, middle, high = np.quantile(y, [0.01, 0.5, 0.99])
    is_varied = y.min() >= 0 and len(np.unique(y)) > _FEW_VALUES and high > _LEAST_SPAN * low
    return bool(is_varied and high - middle > _LONG_TAIL * (middle - low))


def target_axis(axes: Axes, name: str, y: np.ndarray, shown: np.ndarray, ticks: int = 6) -> None:
    """Give an axis a log scale that fits the values `shown`, if the targets `y` are skewed."""
    if is_skewed(y):
        log_axis(axes, name, shown, ticks, math.floor(math.log10(np.quantile(y[y > 0], 0.1))))
        if 1e4 <= shown.max() < 1e7:  # as people write prices
            getattr(axes, f"{name}axis").set_major_formatter(lambda value, _: rounded(value))


def fit_axis(axes: Axes, name: str, estimates: Sequence[Estimate]) -> None:
    """Keep a far mean, or a very wide interval, from crushing the rest."""
    means = np.sort([found.mean for found in estimates if math.isfinite(found.mean)])
    ends = np.array([end for found in estimates for end in (found.lower, found.upper)])
    ends = ends[np.isfinite(ends)]
    margins = [found.upper - found.mean for found in estimates if math.isfinite(found.upper)]
    half = len(means) // 2
    closest = (means[half:] - means[: len(means) - half]).min()
    usual = float(np.median(margins)) if margins else 0.0
    if np.ptp(means) > _CRUSHED * max(closest, usual, 0.1 * np.abs(means).min()):
        log_axis(axes, name, means, most_ticks=5)
    elif reach := max(np.ptp(means) / 2, 2 * usual):
        shown = np.append(means, ends.clip(means[0] - reach, means[-1] + reach))
        slack = 0.05 * np.ptp(shown)
        axes.set(**{f"{name}lim": (shown.min() - slack, shown.max() + slack)})
        axes.locator_params(name, nbins=5)  # type: ignore[arg-type]
