"""Methods across a study's datasets: a table for each score, mean ranks, and their diagram."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from bnnbench.core.wording import count
from bnnbench.metrics.significance import LEVEL, cliques
from bnnbench.planning.study import StudyModel, by_sigma
from bnnbench.report import captions
from bnnbench.report.palette import styles
from bnnbench.report.plot import COLUMN, WIDTH, Plot, panels, wrapped
from bnnbench.report.results import StudyResults
from bnnbench.report.scores import Score, headline, score_of
from bnnbench.report.table import (
    MISSING,
    Bold,
    Row,
    Table,
    Underlined,
    number,
    p_value,
    with_errors,
)

_TABULATED = (
    *("log_likelihood", "mixture_log_likelihood", "rmse", "crps", "interval_score_90"),
    *("calibration_error", "accuracy", "nll", "ece", "brier"),
)
_MOST_COLUMNS = 10  # of datasets, beyond which they become the rows
_MOST_DRAWN = 30
MARKS = (
    " The best on each dataset is in bold, and those not significantly worse are underlined "
    f"(paired tests with Holm's adjustment, at {LEVEL:.0%})."
)


def entrants(results: StudyResults) -> dict[str, StudyModel]:
    """Each one's first model, in the order of the tables."""
    first: dict[str, StudyModel] = {}
    for model in results.study.models:
        first.setdefault(model.entrant, model)
    return {model.entrant: model for model in by_sigma(list(first.values()))}


def scores_across(results: StudyResults) -> list[Score]:
    """Those that several datasets have, the headline first."""
    models = results.study.models
    own = (name for name, metric in results.plan.metrics.items() if metric.better)
    return [
        score_of(results, metric)
        for metric in dict.fromkeys([headline(results, models).metric, *_TABULATED, *own])
        if len({m.dataset for m in models if len(results.values(m, metric, "in_domain"))}) > 1
    ]


def marked_cells(
    results: StudyResults, score: Score, models: Sequence[StudyModel]
) -> dict[str, str]:
    """Of one dataset, by entrant, with the marks that `MARKS` explains. `models` are best first."""
    estimates = [score.estimate(results, model) for model in models]
    cells = {}
    for model, found, text in zip(models, estimates, with_errors(estimates), strict=True):
        text = captions.marks(results, model) + text  # in front, so that the digits line up
        if score.better and len(models) > 1 and found.mean == estimates[0].mean:
            text = Bold(text)
        elif score.difference(results, model, models[0]).is_within_noise:
            text = Underlined(text)
        cells[model.entrant] = text
    return cells


def rank_cells(ranks: pd.Series) -> dict[Any, str]:
    """With the best in bold."""
    return {
        name: (Bold if rank == ranks.min() else str)(number(rank, 1))
        for name, rank in ranks.items()
    }


def by_dataset_table(results: StudyResults, score: Score) -> Table:
    """Methods by datasets, in the order of their mean ranks."""
    study, first = results.study, entrants(results)
    ordered = {name: score.ordered(results, study.models_on(name)) for name in study.datasets}
    models = [model for own in ordered.values() for model in own]
    columns = [
        (results.label(d), marked_cells(results, score, own)) for d, own in ordered.items() if own
    ]
    ranks, present = results.ranks(score.metric), {model.entrant for model in models}
    names = [name for name in dict.fromkeys([*ranks.index, *first]) if name in present]
    is_tall = len(columns) > max(_MOST_COLUMNS, len(names))
    key = MARKS * (len(names) > 1)
    if not ranks.empty:
        columns.append(("Mean rank", rank_cells(ranks.mean_rank)))
        key += f" Ranks are over {count(ranks.datasets.iloc[0], 'dataset')}."
    if len({(model.entrant, model.approach) for model in models}) > len(names):
        key += " A method's settings that its label leaves out differ between datasets."
    grid: list[Row] = [
        ["Dataset" if is_tall else "Method", *(title for title, _ in columns)],
        *(
            [first[name].label, *(cells.get(name, MISSING) for _, cells in columns)]
            for name in names
        ),
    ]
    if is_tall:
        grid = list(zip(*grid, strict=True))
    header, *rows = grid
    return Table(
        f"by-dataset-{score.metric}",
        f"Test {score.name}; {score.hint}. {captions.errors(results, models, score.metric)}{key} "
        f"{captions.budget(results, models)}{captions.explanations(results, models)}",
        header,
        {"": rows},
        may_span=True,
    )


def mean_rank_table(results: StudyResults) -> Iterator[Table]:
    """By each score that has a table."""
    scores = [score for score in scores_across(results) if not results.ranks(score.metric).empty]
    if not scores:
        return
    first, columns = (
        entrants(results),
        [rank_cells(results.ranks(s.metric).mean_rank) for s in scores],
    )
    tests = [results.ranks(score.metric).iloc[0] for score in scores]
    yield Table(
        "mean-ranks",
        "Mean rank by each score of the test rows; 1 is the best. Two ranks differ significantly "
        f"if Friedman's p is at most {LEVEL} and they are over the critical difference apart. "
        + captions.budget(results),
        ["Method", *(score.title for score in scores)],
        {
            "": [
                [first[name].label, *(cells.get(name, MISSING) for cells in columns)]
                for name in dict.fromkeys(name for cells in columns for name in cells)
            ],
            "Tests": [
                ["Datasets", *(str(test.datasets) for test in tests)],
                ["Friedman's p", *(p_value(test.friedman_p) for test in tests)],
                ["Critical difference", *(number(test.critical_difference, 1) for test in tests)],
            ],
        },
        may_span=True,
    )


def critical_difference_plot(results: StudyResults, score: Score) -> Iterator[Plot]:
    """After Demšar (2006), with a row for each method so that long labels fit one column."""
    ranks = results.ranks(score.metric)
    if ranks.empty:
        return
    test, shown, first = ranks.iloc[0], ranks.mean_rank[:_MOST_DRAWN], entrants(results)
    differ = test.friedman_p <= LEVEL
    bars = cliques(shown.to_numpy(), test.critical_difference if differ else math.inf)
    labels = [wrapped(first[name].label, 24) for name in shown.index]
    lines = max(label.count("\n") for label in labels) + 1
    top = -0.6 - 0.4 * len(bars)  # in rows, which run downwards from 0
    height = 0.75 + (len(shown) - top) * (0.06 + 0.13 * lines)
    figure, (axes,) = panels(1, 1, height, width=COLUMN if len(shown) <= 16 else WIDTH)
    for place, (name, rank) in enumerate(shown.items()):
        colour = styles(results.study, first[name].dataset)[first[name].name]["color"]
        axes.plot([rank, rank], [top, place], color=colour, linewidth=0.6)
        axes.plot([0.7, rank], [place, place], color=colour, linewidth=0.6)
        axes.plot(rank, place, "o", color=colour, markersize=4)
        axes.text(1.02, place, number(rank, 1), va="center", transform=axes.get_yaxis_transform())
    for level, (start, end) in enumerate(bars, 1):
        span = shown.iloc[[start, end]]
        axes.plot(span, [top + 0.4 * level] * 2, color="black", linewidth=2.2, gid="clique")
    axes.set_yticks(range(len(shown)), labels)
    axes.set(xlim=(0.7, len(ranks) + 0.2), ylim=(len(shown) - 0.5, top))
    axes.set_xticks(range(1, len(ranks) + 1, math.ceil(len(ranks) / 10)))
    axes.tick_params(top=True, labeltop=True, bottom=False, labelbottom=False, left=False)
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set_visible(True)
    axes.set_title(f"Mean rank (CD = {number(test.critical_difference, 1)})")
    whose = "Nemenyi's" if differ else "Friedman's"
    note = f" The best {len(shown)} of {len(ranks)} are drawn." * (len(shown) < len(ranks))
    yield Plot(
        "critical-difference",
        f"Mean rank by test {score.name} over {test.datasets} datasets; 1 is the best, and CD is "
        f"the critical difference. A black bar joins methods that {whose} test cannot tell apart "
        f"at {LEVEL:.0%}. {captions.budget(results)}{note}",
        figure,
    )
