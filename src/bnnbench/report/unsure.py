"""Where a model is unsure: its doubt along the columns of the user's table."""

from collections.abc import Iterator

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from bnnbench.core.arrays import Arrays
from bnnbench.core.specs import TableDataset
from bnnbench.datasets.tables.table import Feature, Table
from bnnbench.distributions.base import stored_sd
from bnnbench.distributions.storage import from_stored
from bnnbench.planning.study import StudyModel
from bnnbench.report.palette import styles
from bnnbench.report.plot import COLUMN, WIDTH, Plot, clipped, legend_below, panels, wrapped
from bnnbench.report.results import StudyResults
from bnnbench.report.sampling import table_rows

_BINS, _COLUMNS, _FEWEST_ROWS = 6, 3, 5
_NO_BIN = -1
_SUREST = 1e-3  # smaller chances of an error are all as good as none
_FLAT = 1.02  # an SD that varies by a smaller factor says nothing of any column


def _bins(feature: Feature) -> np.ndarray:
    """Of about equally many rows; for categories, the commonest. Small bins are left out."""
    values, known = feature.values, ~feature.missing
    if feature.kind != "category" and known.any():
        distinct = np.unique(values[known])
        edges = np.quantile(values[known], np.arange(1, _BINS) / _BINS)
        values = np.searchsorted(distinct if len(distinct) <= _BINS else edges, values)
    names, sizes = np.unique(values[known], return_counts=True)
    largest = np.argsort(-sizes, kind="stable")[:_BINS]
    kept = names[largest[sizes[largest] >= _FEWEST_ROWS]]
    return np.where(known & np.isin(values, kept), values, _NO_BIN).astype(int)


def _explained(bins: np.ndarray, values: np.ndarray) -> float:
    """The sum of squares between the bins."""
    parts = (values[bins == name] for name in np.unique(bins[bins != _NO_BIN]))
    return sum(len(part) * (part.mean() - values.mean()) ** 2 for part in parts)


def _losses(points: Arrays) -> np.ndarray:
    """Each row's expected loss and its observed one: the squared error, or 1 for a wrong class."""
    if "log_probabilities" not in points:
        return np.square([stored_sd(points), points["y"] - points["mean"]])
    probabilities = from_stored(points).mean
    expected = np.maximum(1 - probabilities.max(axis=1), _SUREST)
    return np.array([expected, probabilities.argmax(axis=1) != points["y"]])


def _draw(axes: Axes, feature: Feature, losses: np.ndarray, colour: str, classifies: bool) -> None:
    bins = _bins(feature)
    names = np.unique(bins[bins != _NO_BIN])
    x = np.array([np.median(feature.values[bins == name]) for name in names])
    if feature.kind == "category":
        x = np.arange(len(names))
        labels = [clipped(feature.levels[name]) for name in names]
        axes.set_xticks(x, labels, rotation=30, ha="right")
    elif feature.kind == "date":
        x = np.datetime64("1970-01-01", "s") + (86400 * x).astype("timedelta64[s]")
        locator = dates.AutoDateLocator(minticks=2, maxticks=5)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    for values, label, style in (
        (
            losses[0],
            "Expected error" if classifies else "Predicted SD",
            {"color": colour, "marker": "o"},
        ),
        (losses[1], "Observed error", {"color": "0.45", "marker": "x", "linestyle": ":"}),
    ):
        sizes = [np.mean(values[bins == name]) ** (1 if classifies else 0.5) for name in names]
        apart = {"linestyle": ""} if feature.kind == "category" else {}
        axes.plot(x, sizes, markersize=3.5, label=label, **style | apart)  # type: ignore[arg-type]
    axes.set_xlabel(wrapped(feature.name, 32))


def unsure_plot(results: StudyResults, model: StudyModel) -> Iterator[Plot]:
    """Along the few columns that its SD depends on most, if it depends on any."""
    if not isinstance(model.spec.dataset, TableDataset):
        return
    seeds = [run.predictions["in_domain"] for run in results.runs(model, "in_domain")]
    if not all("table_row" in points for points in seeds):  # format 1 lacks it
        return
    losses, classifies = [_losses(points) for points in seeds], model.spec.classifies
    # Each seed has a level of its own, which is not the doing of any column.
    logs = [np.log(expected) / 2 for expected, _ in losses]
    if not all(np.isfinite(each).all() for each in logs):
        return
    relative = np.concatenate([each - each.mean() for each in logs])
    table = results.content(model)
    assert isinstance(table, Table)
    rows = np.concatenate([table_rows(table, points) for points in seeds])
    features = [(feature, _bins(feature)) for feature in (f.take(rows) for f in table.features)]
    usable = [pair for pair in features if len(set(pair[1]) - {_NO_BIN}) > 1]
    chosen = sorted(usable, key=lambda pair: -_explained(pair[1], relative))[:_COLUMNS]
    if not chosen or np.ptp(relative) < np.log(_FLAT):
        return
    figure, grid = panels(len(chosen), len(chosen), 2.3, width=WIDTH if chosen[1:] else COLUMN)
    colour = styles(results.study, model.dataset)[model.name]["color"]
    for axes, (feature, _) in zip(grid, chosen, strict=True):
        _draw(axes, feature, np.hstack(losses), colour, classifies)
    top = max(axes.get_ylim()[1] for axes in grid)
    for axes in grid:
        axes.set_ylim(0, top)
    grid[0].set_ylabel("Share of rows" if classifies else "Root mean square")
    legend_below(figure, grid)
    what = (
        "how often it expects to be wrong and how often it is"
        if classifies
        else f"its predicted SD and its error, in the units of {table.target}"
    )
    yield Plot(
        f"unsure-{model.dataset}",
        f"Where “{model.label}” is unsure on {results.label(model.dataset)}: {what}, along "
        "the columns with which its doubt varies most. All seeds' test rows are pooled in bins.",
        figure,
    )
