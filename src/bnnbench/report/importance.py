"""Which of a table's columns a model relies on: what it loses when each is shuffled."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from bnnbench.core.errors import UserError
from bnnbench.core.specs import TableDataset
from bnnbench.datasets.kinds import rows_of
from bnnbench.fitting.model import Model
from bnnbench.planning.study import StudyModel
from bnnbench.report.palette import styles
from bnnbench.report.plot import COLUMN, Plot, clipped, panels
from bnnbench.report.results import StudyResults

logger = logging.getLogger(__name__)

_PREDICTED_ROWS, _ROWS_A_COLUMN = 10_000, (50, 500)  # in all, and the bounds for one
_MOST_DRAWN = 12
_Z_95 = 1.96


def importances(results: StudyResults, model: StudyModel) -> pd.DataFrame:
    """By column: the `rise` in the first seed's test RMSE or NLL, with `lower` and `upper`."""
    run = results.first_run(model, "posterior", "train")
    spec = model.spec.with_seed(run.spec.seed)  # the plan's knows where the user's code is now
    data, fitted = rows_of(spec, results.content(model)), Model(replace(run, spec=spec))
    columns, random = fitted.encoding.columns, np.random.default_rng(0)
    x, y = data.splits["in_domain"]
    count = np.clip(_PREDICTED_ROWS // len(columns), *_ROWS_A_COLUMN)
    rows = random.permutation(len(y))[:count]
    x, y = x[rows], y[rows]

    def losses(inputs: np.ndarray) -> np.ndarray:
        predictive = next(fitted.chunks(inputs))
        if spec.classifies:
            return -predictive.log_density(y)
        return (y - predictive.mean) ** 2

    own, found, power = losses(x), {}, 1 if spec.classifies else 0.5
    for name, _, inputs, _ in columns:
        shuffled = x.copy()
        shuffled[:, inputs] = np.roll(x[:, inputs], 1, axis=0)  # the rows are in a random order
        rises = losses(shuffled) - own
        off = rises - rises.mean()  # neighbours share a value, so their covariance counts
        error = np.sqrt(off @ off + 2 * max(off @ np.roll(off, 1), 0)) / len(y)
        ends = own.mean() + rises.mean() + np.array([0, -_Z_95, _Z_95]) * error
        found[name] = np.maximum(ends, 0) ** power - own.mean() ** power
    return pd.DataFrame(found, ["rise", "lower", "upper"]).T.sort_values("rise", ascending=False)


def importance_plot(results: StudyResults, model: StudyModel) -> Iterator[Plot]:
    """Of a table's model that can be loaded again, and that uses any column."""
    if not isinstance(model.spec.dataset, TableDataset):
        return
    try:
        every = importances(results, model)
    except UserError as error:
        logger.warning("No figure shows what %s relies on: %s", model.name, error)
        return
    if len(every) < 2 or not every.rise.any() or not np.isfinite(every.to_numpy()).all():
        return
    shown, score = every[:_MOST_DRAWN], "NLL" if model.spec.classifies else "RMSE"
    figure, (axes,) = panels(1, 1, max(0.6 + 0.2 * len(shown), 1.6), width=COLUMN)
    places, colour = range(len(shown)), styles(results.study, model.dataset)[model.name]["color"]
    axes.barh(places, shown.rise, color=colour, alpha=0.6)
    axes.hlines(places, shown.lower, shown.upper, color="black", linewidth=0.8)
    axes.set_yticks(places, [clipped(name, 24) for name in shown.index])
    axes.set(ylim=(len(shown) - 0.5, -0.5), xlabel=f"Rise in test {score}")
    axes.tick_params(axis="y", length=0)
    note = f" The first {len(shown)} of {len(every)} are drawn." * (len(shown) < len(every))
    yield Plot(
        f"importance-{model.dataset}",
        f"What “{model.label}” relies on in {results.label(model.dataset)}: the rise in its "
        f"{score} when a column is shuffled among the first seed's test rows, with 95% intervals. "
        f"Columns that are alike share their credit, and none need be a cause.{note}",
        figure,
    )
