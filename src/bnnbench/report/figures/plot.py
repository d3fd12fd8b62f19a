"""The builder of every figure: its size, style, labels, legend and files."""

import io
import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import matplotlib as mpl
from fontTools import subset  # type: ignore[import-untyped]
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from bnnbench.report.figures.palette import COLOURS, style_of
from bnnbench.report.results.model import ModelResults, Models
from bnnbench.report.results.scores import ranked
from bnnbench.report.text import captions

_WIDTH = 7.0  # inches: a full text width
_COLUMN = 3.3  # one of two columns
IDEAL: dict[str, Any] = {"color": "0.2", "linewidth": 0.8, "linestyle": ":"}
_MOST_PAGES = 5

mpl.rcParams.update(
    {
        "figure.autolayout": False,
        "figure.constrained_layout.use": False,  # it would run again for each file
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
# A PDF's glyphs are placed already, and cutting down these tables of its font is half of its time.
subset.Options._drop_tables_default += ["GDEF", "GPOS", "GSUB", "MATH", "kern"]


def plain(text: str) -> str:
    """Keep a user's text from being read as mathematics."""
    return text.replace("$", r"\$")


def clipped(text: str, width: int = 16) -> str:
    """Fit a user's text in one short line."""
    return plain(text if len(text) <= width else f"{text[: width - 1]}…")


def wrapped(text: str, width: int) -> str:
    """Break a user's text into lines of about `width` characters, after commas if it has any."""
    lines: list[str] = []
    for part in text.replace(", ", ",\n").splitlines():
        if lines and len(lines[-1]) + len(part) < width:
            lines[-1] += f" {part}"
        else:
            lines += textwrap.wrap(part, width)
    return plain("\n".join(lines))


def colour_of(model: ModelResults) -> Any:
    """Return the colour that a model has in every figure."""
    return style_of(model.study, model)["color"]


def line_of(model: ModelResults) -> dict[str, Any]:
    """Return the style of a model's line, with its label for the legend."""
    return style_of(model.study, model) | {"label": wrapped(captions.marked(model), 40)}


class Plot:
    """A figure of equal panels: one is as wide as a column, and several as the page.

    The caption goes on to state the budget and the marks of the models that are `shown`.
    """

    def __init__(
        self,
        name: str,  # of its files
        caption: str,
        shown: Models = (),
        panels: int = 1,
        height: float = 2.3,  # of a row, in inches
        columns: int = 3,
        share: bool = False,
        is_wide: bool = False,  # even with one panel
    ) -> None:
        self.name, self.caption = name, captions.caption(caption, shown)
        self.is_narrow, rows = panels == 1 and not is_wide, math.ceil(panels / columns)
        self.figure = Figure(figsize=(_COLUMN if self.is_narrow else _WIDTH, height * rows))
        columns = min(columns, panels)
        grid = self.figure.subplots(rows, columns, squeeze=False, sharex=share, sharey=share)
        for index in range(panels, grid.size):
            grid.flat[index].remove()
            grid.flat[index - columns].tick_params(labelbottom=True)
        self.panels, self.axes, self._left = list(grid.flat[:panels]), grid[0, 0], grid[:, 0]

    def label_left(self, label: str) -> None:
        """Label the y axis of the first panel in each row."""
        for axes in self._left:
            axes.set_ylabel(wrapped(label, 30))

    def list_rows(self, labels: Sequence[str], above: float = 0) -> None:
        """Make the y axis a list of names from the top, under `above` empty rows."""
        self.axes.set_yticks(range(len(labels)), labels)
        self.axes.set_ylim(len(labels) - 0.5, -0.5 - above)
        self.axes.tick_params(axis="y", length=0)
        row = 0.08 + 0.13 * (1 + max(label.count("\n") for label in labels))
        self.figure.set_figheight(max(0.6 + (len(labels) + above) * row, 1.6))

    def with_legend(self) -> Self:
        """Add a legend below, in as many columns as fit. The figure grows to hold it."""
        drawn = (a for p in self.panels for a in (*p.collections, *p.patches, *p.lines))
        found = {str(artist.get_label()): artist for artist in drawn}
        found = {k: v for k, v in found.items() if k and not k.startswith(("_child", "_nolegend"))}
        longest = max(len(line) for label in found for line in label.splitlines())
        columns = min(max(int(self.figure.get_figwidth() / (0.4 + 0.058 * longest)), 1), len(found))
        rows = math.ceil(len(found) / columns) * (1 + max(label.count("\n") for label in found))
        self.figure.set_figheight(self.figure.get_figheight() + 0.16 * rows)
        self.figure.legend(found.values(), found, loc="outside lower center", ncols=columns)
        return self

    def files(self) -> dict[str, bytes]:
        """Return each file's content by suffix. They hold no date, so that they repeat exactly."""
        files, figure = {}, FigureCanvasAgg(self.figure).figure
        figure.set_dpi(220 if self.is_narrow else 160)  # the page shows a narrow one enlarged
        ConstrainedLayoutEngine().execute(figure)
        for suffix, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
            figure.savefig(buffer := io.BytesIO(), format=suffix, metadata=metadata, dpi=figure.dpi)
            files[suffix] = buffer.getvalue()
        return files


def paged(
    draw: Callable[[Models], Plot], models: Models, size: int = len(COLOURS)
) -> Iterator[Plot]:
    """Draw as many models at a time as one figure can tell apart, with the best ones first."""
    drawn = ranked(models)[: _MOST_PAGES * size] if len(models) > size else models
    for page, start in enumerate(range(0, len(drawn), size), 1):
        plot = draw(drawn[start : start + size])
        plot.name += f"-{page}" if start else ""
        plot.caption += captions.only_the_first(len(drawn), len(models))
        yield plot
