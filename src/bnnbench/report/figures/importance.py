"""Which of a table's columns a model relies on: what it loses when each is shuffled."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from bnnbench.core.errors import UserError
from bnnbench.datasets.kinds import rows_of
from bnnbench.fitting.model import Model
from bnnbench.report.figures.plot import Plot, clipped, colour_of
from bnnbench.report.results.model import TEST, ModelResults
from bnnbench.report.results.scores import score_of
from bnnbench.report.text.captions import only_the_first

logger = logging.getLogger(__name__)

_PREDICTED_ROWS, _ROWS_A_COLUMN = 10_000, (50, 500)  # in all, and the bounds for one
_MOST_DRAWN = 12
_Z_95 = 1.96


def importances(model: ModelResults) -> pd.DataFrame:
    """Return each column's `rise` in the first seed's test loss, with `lower` and `upper`."""
    run = model.first_run("posterior", "train")
    spec = model.spec.with_seed(run.spec.seed)  # the plan's knows where the user's code is now
    fitted, (x, y) = Model(replace(run, spec=spec)), rows_of(spec, model.content()).splits[TEST]
    columns, loss = fitted.encoding.columns, run.target.built_in_metrics()[run.target.loss].function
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


def importance_plot(model: ModelResults) -> Iterator[Plot]:
    """Draw them for a table's model, if it can be loaded again and uses any column."""
    try:
        every = importances(model)
    except UserError as error:
        logger.warning("No figure shows what %s relies on: %s", model.name, error)
        return
    if len(every) < 2 or not every.rise.any() or not np.isfinite(every.to_numpy()).all():
        return
    shown, loss = every[:_MOST_DRAWN], score_of([model], model.target.loss).name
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
    yield plot
