"""What all figures share: their size, style, axes and files."""

import io
import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bnnbench.planning.study import StudyModel
from bnnbench.report.results import Estimate

WIDTH = 7.0  # inches: a full text width
COLUMN = 3.3  # one of two columns
# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"]
_MOST_PAGES = 5
_CRUSHED = 10  # values whose range is this many times that of their closer half need a log scale

mpl.rcParams.update(
    {
        "figure.constrained_layout.use": True,
        "font.size": 8,
        "axes.titlesize": 8.5,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "legend.fontsize": 7.5,
        "legend.columnspacing": 1,
        "legend.handletextpad": 0.5,
        "lines.linewidth": 1.1,
        "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
        "text.usetex": False,
    }
)


class Plot(NamedTuple):
    name: str  # of its files
    caption: str
    figure: Figure


class Page(NamedTuple):
    suffix: str
    models: Sequence[StudyModel]
    note: str  # for the end of the caption


def pages(models: Sequence[StudyModel], size: int = len(COLOURS)) -> Iterator[Page]:
    """As many models at a time as one figure can tell apart, up to a few figures."""
    drawn = min(len(models), _MOST_PAGES * size)
    note = f" The first {drawn} of {len(models)} models are drawn." if drawn < len(models) else ""
    for start in range(0, drawn, size):
        yield Page(f"-{start // size + 1}" if start else "", models[start : start + size], note)


def panels(
    count: int, columns: int, height: float, share: bool = False, width: float = WIDTH
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, whose rows are `height` inches high."""
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(width, height * rows))
    grid = figure.subplots(rows, columns, squeeze=False, sharex=share, sharey=share)
    for index in range(count, rows * columns):
        grid.flat[index].remove()
        if index >= columns:
            grid.flat[index - columns].tick_params(labelbottom=True)
    return figure, list(grid.flat[:count])


def plain(text: str) -> str:
    """A user's text, safe from being read as mathematics."""
    return text.replace("$", r"\$")


def clipped(text: str, width: int = 16) -> str:
    """The same in one short line."""
    return plain(text if len(text) <= width else f"{text[: width - 1]}…")


def wrapped(text: str, width: int) -> str:
    """The same in lines of about `width` characters, broken after a comma where there is one."""
    lines: list[str] = []
    for part in text.replace(", ", ",\n").splitlines():
        if lines and len(lines[-1]) + len(part) < width:
            lines[-1] += f" {part}"
        else:
            lines += textwrap.wrap(part, width)
    return plain("\n".join(lines))


def legend_below(figure: Figure, grid: Sequence[Axes]) -> None:
    """Of every labelled line, in as many columns as fit. The figure grows to hold it."""
    lines = {str(line.get_label()): line for axes in grid for line in axes.lines}
    lines = {label: line for label, line in lines.items() if not label.startswith("_child")}
    longest = max(len(part) for label in lines for part in label.splitlines() or [""])
    columns = min(max(int(figure.get_figwidth() / (0.4 + 0.058 * longest)), 1), len(lines))
    rows = math.ceil(len(lines) / columns) * (1 + max(label.count("\n") for label in lines))
    figure.set_figheight(figure.get_figheight() + 0.16 * rows)
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=columns)


def _tick_label(value: float, _: float | None = None) -> str:
    if value and not 1e-3 <= abs(value) < 1e4:
        mantissa, exponent = f"{value:e}".split("e")
        factor = {1: "", -1: "-"}.get(float(mantissa), rf"{float(mantissa):g}\times")  # type: ignore[call-overload]
        return f"${factor}10^{{{int(exponent)}}}$"
    return f"{value:g}".replace("-", "−")


def log_axis(axes: Axes, name: str, values: np.ndarray, most_ticks: int = 7) -> None:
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
    if len(ticks) > most_ticks:
        ticks = candidates((1, 3))
    if len(ticks) > most_ticks:
        ticks = candidates((1,))
        stride = math.ceil(len(ticks) / most_ticks)
        ticks = ticks[ticks.index(0) % stride if 0 in ticks else 0 :: stride]
    axis.set_major_locator(ticker.FixedLocator(ticks) if len(ticks) > 2 else ticker.MaxNLocator(4))
    axis.set_major_formatter(_tick_label)
    axis.set_minor_locator(ticker.NullLocator())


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


def render_plot(plot: Plot) -> dict[str, bytes]:
    """The content of each file, by suffix. With no date in them, equal results give equal files."""
    # A narrow figure is shown enlarged on the page.
    files, dpi = {}, 220 if plot.figure.get_figwidth() <= COLUMN else 160
    for suffix, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
        buffer = io.BytesIO()
        plot.figure.savefig(buffer, format=suffix, metadata=metadata, dpi=dpi)
        plot.figure.set_layout_engine("none")  # laying out is half the time, and once will do
        files[suffix] = buffer.getvalue()
    return files
