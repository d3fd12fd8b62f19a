"""What a leaderboard shows beside its scores: coverage, time, and the one against the other."""

import math
from collections.abc import Callable, Iterator

from bnnbench.papers.leaderboard.record import METRIC
from bnnbench.planning.study import StudyModel
from bnnbench.report import captions
from bnnbench.report.across import by_dataset_table, entrants
from bnnbench.report.contents import Item
from bnnbench.report.palette import styles
from bnnbench.report.plot import Plot, fit_axis, legend_below, panels, plain
from bnnbench.report.results import StudyResults
from bnnbench.report.scores import score_of
from bnnbench.report.table import MISSING, Row, Table, number

MARKERS = "osD^vP"


def methods_by_datasets(
    results: StudyResults, name: str, caption: str, cell: Callable[[StudyModel], str]
) -> Table:
    """For a number that has no better direction, or no error."""
    study = results.study
    cells = {(model.entrant, model.dataset): cell(model) for model in study.models}
    rows: list[Row] = [
        [first.label, *(cells.get((entrant, dataset), MISSING) for dataset in study.datasets)]
        for entrant, first in entrants(results).items()
    ]
    header = ["Method", *map(results.label, study.datasets)]
    return Table(name, f"{caption} {captions.budget(results)}", header, {"": rows}, may_span=True)


def _seconds(results: StudyResults, model: StudyModel) -> float:
    used = results.mean(model, "core_seconds")
    return results.mean(model, "seconds") if math.isnan(used) else used


def _against_time(results: StudyResults) -> Plot:
    study, score = results.study, score_of(results, METRIC)
    markers = {name: MARKERS[i % len(MARKERS)] for i, name in enumerate(entrants(results))}
    datasets = [name for name in study.datasets if len(study.models_on(name)) > 1] or study.datasets
    figure, grid = panels(len(datasets), min(len(datasets), 3), 1.9)
    for axes, dataset in zip(grid, datasets, strict=True):
        models, style = study.models_on(dataset), styles(study, dataset)
        estimates = [score.estimate(results, model) for model in models]
        for model, found in zip(models, estimates, strict=True):
            seconds, colour = _seconds(results, model), style[model.name]["color"]
            axes.plot(
                seconds,
                found.mean,
                markers[model.entrant],
                color=colour,
                markersize=4,
                label=plain(model.label),
            )
            axes.vlines(seconds, found.lower, found.upper, color=colour, linewidth=0.6)
        axes.set(xscale="log", title=plain(results.label(dataset)), xlabel="Core-seconds a split")
        fit_axis(axes, "y", estimates)
    for axes in grid[::3]:
        axes.set_ylabel(f"Test {score.name}")
    legend_below(figure, grid)
    caption = f"Test {score.name}, with 95% intervals, against the time to fit and predict."
    return Plot("nll-against-seconds", f"{caption} {captions.budget(results)}", figure)


def standings(results: StudyResults) -> Iterator[Item]:
    """The other scores have tables in every study."""
    yield _against_time(results)
    yield by_dataset_table(results, score_of(results, "mixture_crps"))
    yield methods_by_datasets(
        results,
        "coverage",
        "The share of the test rows inside the full distribution's central 90% interval.",
        lambda model: number(results.mean(model, "mixture_coverage_90", "in_domain"), 3),
    )
    yield methods_by_datasets(
        results,
        "seconds",
        "Core-seconds to fit and predict one split, with any trials on held-out rows.",
        lambda model: number(_seconds(results, model)),
    )
