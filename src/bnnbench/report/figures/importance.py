"""Which of a table's columns a model relies on, and how its predictions move with them."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import cast

import numpy as np
import pandas as pd

from bnnbench.core.errors import UserError
from bnnbench.datasets.kinds import rows_of
from bnnbench.datasets.prepared import Prepared
from bnnbench.datasets.tables.table import Feature, Table
from bnnbench.fitting.model import Model
from bnnbench.report.figures.plot import Plot, clipped, colour_of
from bnnbench.report.figures.scales import is_skewed
from bnnbench.report.figures.unsure import bins_of, places
from bnnbench.report.results.model import TEST, ModelResults
from bnnbench.report.results.sampling import table_rows
from bnnbench.report.results.scores import score_of
from bnnbench.report.text.captions import only_the_first

logger = logging.getLogger(__name__)

_PREDICTED_ROWS, _ROWS_A_COLUMN = 10_000, (50, 500)  # in all, and the bounds for one
_MOST_DRAWN = 12
_Z_95 = 1.96
_MOST_MOVED, _ROWS_MOVED, _STOPS = 3, 100, np.linspace(0.02, 0.98, 15)


@lru_cache(maxsize=1)  # both figures need it, and restoring can be slow
def _restored(model: ModelResults) -> tuple[Model, Prepared]:
    """Return the first seed's model, and its rows."""
    run = model.first_run("posterior", "train")
    spec = model.spec.with_seed(run.spec.seed)  # the plan's knows where the user's code is now
    return Model(replace(run, spec=spec)), rows_of(spec, model.content())


def _loss(model: ModelResults) -> tuple[str, Callable[..., np.ndarray]]:
    """Return the name and terms of a loss. A long tail's few rows would decide a squared error."""
    target, y = model.target, _restored(model)[1].splits[TEST].y
    metrics = target.built_in_metrics()
    if is_skewed(y) and model.has(target.ranked_by):
        return "NLL", lambda predictive, y: -predictive.log_density(y)
    return score_of([model], target.loss).name, metrics[target.loss].function


def importances(model: ModelResults) -> pd.DataFrame:
    """Return each column's `rise` in the first seed's test loss, with `lower` and `upper`."""
    fitted, prepared = _restored(model)
    run, (x, y) = fitted.run, prepared.splits[TEST]
    columns, loss = fitted.encoding.columns, _loss(model)[1]
    count = np.clip(_PREDICTED_ROWS // len(columns), *_ROWS_A_COLUMN)
    rows = np.random.default_rng(0).permutation(len(y))[:count]
    x, y = x[rows], y[rows]
    own, found = loss(run.target.joined(list(fitted.chunks(x))), y), {}
    for name, _, inputs, _ in columns:
        shuffled = x.copy()
        shuffled[:, inputs] = np.roll(x[:, inputs], 1, axis=0)  # the rows are in a random order
        rises = loss(run.target.joined(list(fitted.chunks(shuffled))), y) - own
        off = rises - rises.mean()  # neighbours share a value, so their covariance counts
        error = np.sqrt(off @ off + 2 * max(off @ np.roll(off, 1), 0)) / len(y)
        found[name] = rises.mean() + np.array([0, -_Z_95, _Z_95]) * error
    return pd.DataFrame(found, ["rise", "lower", "upper"]).T.sort_values("rise", ascending=False)


def _stops(feature: Feature) -> list[np.ndarray]:
    """Mark the rows of each of some values that span a column, or of its commonest categories."""
    if feature.kind == "category" or feature.missing.all():
        return bins_of(feature)
    values = np.quantile(feature.values[~feature.missing], _STOPS, method="nearest")
    return [feature.values == value for value in np.unique(values)]


def _effects_plot(
    model: ModelResults, names: list[str], draw: Callable[..., str]
) -> Iterator[Plot]:
    """Draw the partial dependence (Friedman 2001) on the first of these columns that vary."""
    (fitted, prepared), table = _restored(model), cast(Table, model.content())
    (x, y), tested = prepared.splits[TEST], table_rows(table, {"table_row": prepared.rows[TEST]})
    features = {feature.name: feature.take(tested) for feature in table.features}
    moved = [(features[n], stops) for n in names if len(stops := _stops(features[n])) > 1]
    if not (moved := moved[:_MOST_MOVED]):
        return
    rows = np.random.default_rng(0).permutation(len(y))[:_ROWS_MOVED]
    plot = Plot(
        f"effects-{model.dataset}",
        f"How the predictions of “{model.label}” on {model.dataset_label} move with the columns "
        f"that it relies on most: the average over {len(rows)} test rows, when only that column is "
        "changed. This shows what the model does, and not what a change would cause.",
        panels=len(moved),
    )
    inputs = {name: own for name, _, own, _ in fitted.encoding.columns}
    for axes in plot.panels[1:]:
        axes.sharey(plot.axes)
    for axes, (feature, stops) in zip(plot.panels, moved, strict=True):
        along, own = [], inputs[feature.name]
        for stop in stops:
            changed = x[rows]
            changed[:, own] = x[stop.argmax(), own]  # a row that has this value lends its inputs
            chunks = fitted.chunks(changed, model.spec.conformal)
            along.append(fitted.run.target.joined(list(chunks)))
        line = "" if feature.kind == "category" else "-"
        plot.label_left(draw(axes, places(axes, feature, stops), along, y, model, line))
    yield plot.with_legend()


def column_plots(model: ModelResults, draw_effect: Callable[..., str]) -> Iterator[Plot]:
    """Draw both figures for a table's model, if it can be loaded again and uses any column."""
    try:
        every = importances(model)
    except UserError as error:
        logger.warning("No figure shows what %s relies on: %s", model.name, error)
        return
    if every.rise.any() and np.isfinite(every.to_numpy()).all():
        yield from [_importance_plot(model, every)] if len(every) > 1 else []
        yield from _effects_plot(model, list(every.index[every.rise > 0]), draw_effect)


def _importance_plot(model: ModelResults, every: pd.DataFrame) -> Plot:
    shown, loss = every[:_MOST_DRAWN], _loss(model)[0]
    plot = Plot(
        f"importance-{model.dataset}",
        f"What “{model.label}” relies on in {model.dataset_label}: the rise in its {loss} when a "
        "column is shuffled among the first seed's test rows, with 95% intervals. Columns that are "
        "alike share their credit, and none need be a cause."
        + only_the_first(len(shown), len(every), "first"),
    )
    plot.axes.barh(range(len(shown)), shown.rise, color=colour_of(model), alpha=0.6)
    plot.axes.hlines(range(len(shown)), shown.lower, shown.upper, color="black", linewidth=0.8)
    plot.axes.set_xlabel(f"Rise in test {loss}")
    plot.list_rows([clipped(name, 24) for name in shown.index])
    return plot
