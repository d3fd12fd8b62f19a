"""What a leaderboard shows beside its scores: coverage, time, and the score against either."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from bnnbench.report.figures.plot import IDEAL, Plot, line_of, plain
from bnnbench.report.figures.scales import fit_axis, log_axis
from bnnbench.report.page.contents import Item
from bnnbench.report.results.model import ModelResults
from bnnbench.report.results.scores import score_of
from bnnbench.report.results.study import StudyResults
from bnnbench.report.tables.across import plain_table
from bnnbench.report.text.numbers import number


def nll_plot(
    results: StudyResults, name: str, caption: str, label: str, places: Mapping[ModelResults, float]
) -> Plot:
    """Draw each model's NLL against its place on a log axis. One without a place is a level."""
    score = score_of(results.models, "mixture_log_likelihood")
    groups = [models for models in results.by_dataset.values() if places.keys() & models]
    groups = [models for models in groups if len(models) > 1] or groups
    markers = dict(zip(results.entrants, itertools.cycle("osD^vP")))
    plot = Plot(name, caption, results.models, len(groups), height=2.1)
    for axes, models in zip(plot.panels, groups, strict=True):
        for model in models:
            found, look = score.estimate(model), line_of(model) | {"linestyle": ""}
            if model in places:
                axes.plot(places[model], found.mean, marker=markers[model.entrant], ms=4, **look)
                axes.vlines(places[model], found.lower, found.upper, look["color"], linewidth=0.6)
            else:
                axes.axhline(found.mean, **look | IDEAL)
        log_axis(axes, "x", np.array([places[model] for model in models if model in places]), 5)
        fit_axis(axes, "y", [score.estimate(model) for model in models])
        axes.set(title=plain(models[0].dataset_label), xlabel=label)
    plot.label_left(f"Test {score.name}")
    return plot.with_legend()


def standing_items(results: StudyResults) -> Iterator[Item]:
    """Yield coverage and time. The other scores have tables in every study."""
    seconds = {model: model.mean("core_seconds") for model in results.models}
    caption = "Test NLL, with 95% intervals, against the time to fit and predict."
    yield nll_plot(results, "nll-against-seconds", caption, "Core-seconds a split", seconds)
    caption = "The share of the test rows inside the central 90% interval."
    covered = {model: number(model.mean("mixture_coverage_90"), 3) for model in results.models}
    yield plain_table(results, "coverage", caption, {"": lambda model: covered[model]})
    caption = "Core-seconds to fit and predict one split, with any trials on held-out rows."
    yield plain_table(results, "seconds", caption, {"": lambda model: number(seconds[model])})
