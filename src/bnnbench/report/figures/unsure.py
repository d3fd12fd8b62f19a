"""Where a model is unsure: its doubt along the columns of the user's table."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, cast

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from bnnbench.datasets.tables.table import Feature, Table
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.storage import from_stored
from bnnbench.report.figures.plot import Plot, clipped, colour_of, wrapped
from bnnbench.report.results.model import ModelResults
from bnnbench.report.results.sampling import table_rows

_BINS, _COLUMNS, _FEWEST_ROWS = 6, 3, 5
_NO_BIN = -1
_FLAT = 1.02  # an SD that varies by a smaller factor says nothing of any column


class Doubt(NamedTuple):
    """How the doubt about one kind of target is measured and worded."""

    losses: Callable[[Predictive, np.ndarray], np.ndarray]  # expected and observed, as (2, rows)
    power: float  # to which a mean loss is raised
    expected: str  # in the legend
    axis: str
    subject: str  # of the caption


def _bins(feature: Feature) -> np.ndarray:
    """Bin the rows about equally, or by the commonest categories. Small bins are left out."""
    values, known = feature.values, ~feature.missing
    if feature.kind != "category" and known.any():
        distinct = np.unique(values[known])
        edges = np.quantile(values[known], np.arange(1, _BINS) / _BINS)
        values = np.searchsorted(distinct if len(distinct) <= _BINS else edges, values)
    names, sizes = np.unique(values[known], return_counts=True)
    largest = np.argsort(-sizes, kind="stable")[:_BINS]
    kept = names[largest[sizes[largest] >= _FEWEST_ROWS]]
    return np.where(known & np.isin(values, kept), values, _NO_BIN).astype(int)


def _members(feature: Feature) -> list[np.ndarray]:
    """Return a mask of the rows in each bin."""
    bins = _bins(feature)
    return [bins == name for name in np.unique(bins[bins != _NO_BIN])]


def _places(axes: Axes, feature: Feature, bins: list[np.ndarray]) -> np.ndarray:
    """Set up the x axis for a column, and return where each bin lies on it."""
    x = np.array([np.median(feature.values[rows]) for rows in bins])
    axes.set_xlabel(wrapped(feature.name, 32))
    if feature.kind == "category":
        labels = [clipped(feature.levels[int(code)]) for code in x]
        axes.set_xticks(range(len(x)), labels, rotation=30, ha="right")
        return np.arange(len(x))
    if feature.kind == "date":
        locator = dates.AutoDateLocator(minticks=2, maxticks=5)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        return np.datetime64("1970-01-01", "s") + (86400 * x).astype("timedelta64[s]")
    return x


def unsure_plot(model: ModelResults, doubt: Doubt) -> Iterator[Plot]:
    """Draw a table's model along the few columns that its doubt depends on most, if on any."""
    seeds = list(model.predictions())
    if not all("table_row" in stored for stored in seeds):  # format 1 lacks it
        return
    losses = [doubt.losses(from_stored(stored), stored["y"]) for stored in seeds]
    logs = [np.log(expected) / 2 for expected, _ in losses]
    if not all(np.isfinite(each).all() for each in logs):
        return
    # Each seed has a level of its own, which is not the doing of any column.
    relative, table = np.concatenate([v - v.mean() for v in logs]), cast(Table, model.content())
    rows = np.concatenate([table_rows(table, stored) for stored in seeds])
    binned = [(feature, _members(feature)) for feature in (f.take(rows) for f in table.features)]
    binned.sort(key=lambda pair: -sum(own.sum() * relative[own].mean() ** 2 for own in pair[1]))
    chosen = [(feature, bins) for feature, bins in binned if len(bins) > 1][:_COLUMNS]
    if not chosen or np.ptp(relative) < np.log(_FLAT):
        return
    plot = Plot(
        f"unsure-{model.dataset}",
        f"Where “{model.label}” is unsure on {model.dataset_label}: "
        f"{doubt.subject.format(target=table.target)}, along the columns with which its doubt "
        "varies most. All seeds' test rows are pooled in bins.",
        panels=len(chosen),
    )
    pooled, top = np.hstack(losses), 0.0
    for axes, (feature, bins) in zip(plot.panels, chosen, strict=True):
        expected, observed = np.transpose([pooled[:, own].mean(1) for own in bins]) ** doubt.power
        x, is_joined = _places(axes, feature, bins), feature.kind != "category"
        colour = colour_of(model)
        axes.plot(x, expected, "o" + "-" * is_joined, color=colour, ms=3.5, label=doubt.expected)
        axes.plot(x, observed, "x" + ":" * is_joined, color="0.45", ms=3.5, label="Observed error")
        top = max(top, axes.get_ylim()[1])
    for axes in plot.panels:
        axes.set_ylim(0, top)
    plot.label_left(doubt.axis)
    yield plot.with_legend()
