"""Where a model is unsure: its doubt along the columns of the user's table."""

from collections.abc import Iterator
from typing import cast

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from bnnbench.core.arrays import Arrays
from bnnbench.datasets.tables.table import Feature, Table
from bnnbench.distributions.storage import from_stored
from bnnbench.report.figures.plot import Plot, clipped, colour_of, wrapped
from bnnbench.report.results.model import ModelResults
from bnnbench.report.results.sampling import table_rows

_BINS, _COLUMNS, _FEWEST_ROWS = 6, 3, 5
_FLAT = 1.02  # an SD that varies by a smaller factor says nothing of any column
_SUREST = 1e-3  # smaller chances of an error are all as good as none


def _losses(stored: Arrays, has_classes: bool) -> np.ndarray:
    """Return each row's expected and observed loss: the squared error, or 1 for a wrong class."""
    predictive, y = from_stored(stored), stored["y"]
    if not has_classes:
        return np.square([predictive.sd, y - predictive.mean])
    expected = np.maximum(1 - predictive.mean.max(axis=1), _SUREST)
    return np.array([expected, predictive.mean.argmax(axis=1) != y])


def bins_of(feature: Feature) -> list[np.ndarray]:
    """Return masks of about equally many rows, or of the commonest categories, unless small."""
    values, known = feature.values, ~feature.missing
    if feature.kind != "category" and known.any():
        distinct = np.unique(values[known])
        edges = np.quantile(values[known], np.arange(1, _BINS) / _BINS)
        values = np.searchsorted(distinct if len(distinct) <= _BINS else edges, values)
    names, sizes = np.unique(values[known], return_counts=True)
    largest = np.argsort(-sizes, kind="stable")[:_BINS]
    kept = np.sort(names[largest[sizes[largest] >= _FEWEST_ROWS]])
    return [known & (values == name) for name in kept]


def places(axes: Axes, feature: Feature, bins: list[np.ndarray]) -> np.ndarray:
    """Set up the x axis for a column, and return where each bin lies on it."""
    x = np.array([np.median(feature.values[rows]) for rows in bins])
    axes.set_xlabel(wrapped(feature.name, 32))
    if feature.kind == "category":
        labels = [clipped(feature.levels[int(code)]) for code in x]
        axes.set_xticks(range(len(x)), labels, rotation=30, ha="right")
        axes.set_xlim(-0.5, len(x) - 0.5)
        return np.arange(len(x))
    if feature.kind == "date":
        locator = dates.AutoDateLocator(minticks=2, maxticks=5)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        return np.datetime64("1970-01-01", "s") + (86400 * x).astype("timedelta64[s]")
    return x


def unsure_plot(model: ModelResults) -> Iterator[Plot]:
    """Draw a table's model along the few columns that its doubt depends on most, if on any."""
    seeds, has_classes = list(model.predictions()), bool(model.target.classes)
    if not all("table_row" in stored for stored in seeds):  # format 1 lacks it
        return
    losses = [_losses(stored, has_classes) for stored in seeds]
    logs = [np.log(expected) / 2 for expected, _ in losses]
    if not all(np.isfinite(each).all() for each in logs):
        return
    # Each seed has a level of its own, which is not the doing of any column.
    relative, table = np.concatenate([v - v.mean() for v in logs]), cast(Table, model.content())
    rows = np.concatenate([table_rows(table, stored) for stored in seeds])
    binned = [(feature, bins_of(feature)) for feature in (f.take(rows) for f in table.features)]
    binned.sort(key=lambda pair: -sum(own.sum() * relative[own].mean() ** 2 for own in pair[1]))
    chosen = [(feature, bins) for feature, bins in binned if len(bins) > 1][:_COLUMNS]
    if not chosen or np.ptp(relative) < np.log(_FLAT):
        return
    if has_classes:
        what = "how often it expects to be wrong and how often it is"
        power, label, unit = 1.0, "Expected error", "Share of rows"
    else:
        what = f"its predicted SD and its error, in the units of {table.target}"
        power, label, unit = 0.5, "Predicted SD", "Root mean square"
    plot = Plot(
        f"unsure-{model.dataset}",
        f"Where “{model.label}” is unsure on {model.dataset_label}: {what}, along the columns with "
        "which its doubt varies most. All seeds' test rows are pooled in bins.",
        panels=len(chosen),
    )
    pooled, colour = np.hstack(losses), colour_of(model)
    for axes, (feature, bins) in zip(plot.panels, chosen, strict=True):
        expected, observed = np.transpose([pooled[:, own].mean(1) for own in bins]) ** power
        x, is_joined = places(axes, feature, bins), feature.kind != "category"
        axes.plot(x, expected, "o" + "-" * is_joined, color=colour, ms=3.5, label=label)
        axes.plot(x, observed, "x" + ":" * is_joined, color="0.45", ms=3.5, label="Observed error")
        axes.sharey(plot.axes)
    plot.axes.set_ylim(0, 1.05 * max(axes.dataLim.ymax for axes in plot.panels))
    plot.label_left(unit)
    yield plot.with_legend()
