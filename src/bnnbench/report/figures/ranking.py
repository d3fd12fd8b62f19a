"""Figures that rank: the models of one dataset, and the methods across datasets."""

import math
from collections.abc import Iterator

from bnnbench.metrics.significance import LEVEL, cliques
from bnnbench.report.figures.plot import Plot, colour_of, wrapped
from bnnbench.report.figures.scales import fit_axis
from bnnbench.report.results.model import Models
from bnnbench.report.results.scores import Score, headline
from bnnbench.report.results.study import StudyResults
from bnnbench.report.text import captions
from bnnbench.report.text.numbers import number

_MOST_MODELS, _MOST_METHODS, _MOST_IN_A_COLUMN = 20, 30, 16
_BAR_ROWS = 0.4  # the height of a bar that joins methods


def ranking_plot(models: Models) -> Iterator[Plot]:
    """Draw each model's mean with its interval, if there are several."""
    score = headline(models)
    every = score.ordered(models)
    models = [model for model in every if math.isfinite(score.estimate(model).mean)][:_MOST_MODELS]
    if len(models) < 2:
        return
    plot = Plot(
        f"ranking-{models[0].dataset}",
        f"Test {score.name} on {models[0].dataset_label}, with 95% intervals; {score.hint}. A "
        "hollow point is significantly worse than the best. That test is paired, so intervals may "
        f"overlap all the same.{captions.only_the_first(len(models), len(every))}",
        models,
    )
    axes, estimates = plot.axes, [score.estimate(model) for model in models]
    for place, (model, found) in enumerate(zip(models, estimates, strict=True)):
        colour, is_worse = colour_of(model), score.difference(model, models[0]).is_significant
        axes.plot([found.lower, found.upper], [place, place], color=colour)
        axes.plot(found.mean, place, "o", color=colour, mfc="white" if is_worse else colour, ms=5)
    axes.axvline(estimates[0].mean, color="0.8", linewidth=0.6, zorder=0)
    axes.set_xlabel(wrapped(f"Test {score.name}", 30))
    plot.list_rows([wrapped(captions.marked(model), 24) for model in models])
    fit_axis(axes, "x", estimates)
    yield plot


def critical_difference_plot(results: StudyResults, score: Score) -> Iterator[Plot]:
    """Draw mean ranks after Demšar (2006), with a row for each method so that long labels fit."""
    if (ranks := results.ranks(score.metric)).empty:
        return
    test, shown = ranks.iloc[0], ranks.mean_rank[:_MOST_METHODS]
    models, differ = [results.entrants[name] for name in shown.index], test.friedman_p <= LEVEL
    whose = "Nemenyi's" if differ else "Friedman's"
    plot = Plot(
        "critical-difference" + f"-{score.key}" * (score != headline(results.models)),
        f"Mean rank by test {score.name} over {test.datasets} datasets; 1 is the best, and CD is "
        f"the critical difference. A black bar joins methods that {whose} test cannot tell apart "
        f"at {LEVEL:.0%}.{captions.only_the_first(len(shown), len(ranks))} "
        + captions.budget(results.models),
        is_wide=len(shown) > _MOST_IN_A_COLUMN,
    )
    bars = cliques(shown.to_numpy(), test.critical_difference if differ else math.inf)
    plot.list_rows([wrapped(model.label, 24) for model in models], 0.1 + _BAR_ROWS * len(bars))
    axes, top = plot.axes, plot.axes.get_ylim()[1]
    for place, (model, rank) in enumerate(zip(models, shown, strict=True)):
        look = {"color": colour_of(model), "linewidth": 0.6, "markersize": 4, "markevery": [1]}
        axes.plot([0.7, rank, rank], [place, place, top], "o-", **look)
        axes.text(1.02, place, number(rank, 1), va="center", transform=axes.get_yaxis_transform())
    for level, ends in enumerate(bars, 1):
        height = [top + _BAR_ROWS * level] * 2
        axes.plot(shown.iloc[list(ends)], height, color="black", linewidth=2.2, gid="clique")
    axes.set_xticks(range(1, len(ranks) + 1, math.ceil(len(ranks) / 10)))
    title = f"Mean rank (CD = {number(test.critical_difference, 1)})"
    axes.set(xlim=(0.7, len(ranks) + 0.2), title=title)
    axes.xaxis.tick_top()
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set_visible(True)
    yield plot
