"""What all figures share: their size, style, axes and files."""

import io
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bnnbench.planning.study import Model

WIDTH = 7.0  # inches: a full text width
# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"]
_MOST_PAGES = 5
_MOST_TICKS = 7

mpl.rcParams.update(
    {
        "figure.constrained_layout.use": True,
        "font.size": 8,
        "axes.titlesize": 8.5,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "lines.linewidth": 1.1,
        "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
        "savefig.dpi": 150,
        "text.usetex": False,
    }
)


class Plot(NamedTuple):
    name: str  # of its files
    caption: str
    figure: Figure


class Page(NamedTuple):
    suffix: str
    models: Sequence[Model]
    note: str  # for the end of the caption


def pages(models: Sequence[Model], size: int = len(COLOURS)) -> Iterator[Page]:
    """As many models at a time as one figure can tell apart, up to a few figures."""
    drawn = min(len(models), _MOST_PAGES * size)
    note = f" The first {drawn} of {len(models)} models are drawn." if drawn < len(models) else ""
    for start in range(0, drawn, size):
        yield Page(f"-{start // size + 1}" if start else "", models[start : start + size], note)


def panels(
    count: int, columns: int, height: float, share: bool = False
) -> tuple[Figure, list[Axes]]:
    """A full-width figure of `count` panels, whose rows are `height` inches high."""
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(WIDTH, height * rows))
    grid = figure.subplots(rows, columns, squeeze=False, sharex=share, sharey=share)
    for index in range(count, rows * columns):
        grid.flat[index].remove()
        if index >= columns:
            grid.flat[index - columns].tick_params(labelbottom=True)
    return figure, list(grid.flat[:count])


def plain(text: str) -> str:
    """A user's text, safe from being read as mathematics."""
    return text.replace("$", r"\$")


def _tick_label(value: float, _: float | None = None) -> str:
    if value and not 1e-3 <= abs(value) < 1e4:
        mantissa, exponent = f"{value:e}".split("e")
        factor = {1: "", -1: "-"}.get(float(mantissa), rf"{float(mantissa):g}\times")  # type: ignore[call-overload]
        return f"${factor}10^{{{int(exponent)}}}$"
    return f"{value:g}".replace("-", "−")


def log_axis(axes: Axes, name: str, values: np.ndarray) -> None:
    """A log scale that fits these values; a symmetric one if any is not positive."""
    axis, set_scale = (
        (axes.xaxis, axes.set_xscale) if name == "x" else (axes.yaxis, axes.set_yscale)
    )
    is_positive = values.min() > 0
    set_scale("log") if is_positive else set_scale("symlog", linthresh=1, linscale=0.6)
    scale = axis.get_transform()
    low, high = scale.transform(np.array([values.min(), values.max()]))
    margin = max(0.05 * (high - low), 0.01)
    low, high = scale.inverted().transform(np.array([low - margin, high + margin]))
    axes.set(**{f"{name}lim": (low, high)})

    def candidates(multiples: tuple[int, ...]) -> list[float]:
        sizes = [m * 10.0**e for e in range(-30 if is_positive else 0, 39) for m in multiples]
        return [t for t in sorted([0, *sizes, *(-s for s in sizes)]) if low <= t <= high]

    ticks = candidates((1, 2, 5))
    if len(ticks) > _MOST_TICKS:
        ticks = candidates((1, 3))
    if len(ticks) > _MOST_TICKS:
        ticks = candidates((1,))
        stride = math.ceil(len(ticks) / _MOST_TICKS)
        ticks = ticks[ticks.index(0) % stride if 0 in ticks else 0 :: stride]
    axis.set_major_locator(ticker.FixedLocator(ticks) if len(ticks) > 2 else ticker.MaxNLocator(4))
    axis.set_major_formatter(_tick_label)
    axis.set_minor_locator(ticker.NullLocator())


def render_plot(plot: Plot) -> dict[str, bytes]:
    """The content of each file, by suffix. With no date in them, equal results give equal files."""
    files = {}
    for suffix, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
        buffer = io.BytesIO()
        plot.figure.savefig(buffer, format=suffix, metadata=metadata)
        plot.figure.set_layout_engine("none")  # laying out is half the time, and once will do
        files[suffix] = buffer.getvalue()
    return files
