"""Tables of methods across a study's datasets: one for each score, and one of mean ranks."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pandas as pd

from bnnbench.core.wording import count
from bnnbench.metrics.significance import LEVEL
from bnnbench.report.results.model import ModelResults, Models
from bnnbench.report.results.scores import Score, scores_across
from bnnbench.report.results.study import StudyResults
from bnnbench.report.tables.table import Bold, Row, TextTable, Underlined
from bnnbench.report.text import captions
from bnnbench.report.text.numbers import MISSING, number, p_value, with_errors

_MOST_COLUMNS = 10  # of datasets, beyond which they become the rows
EMPHASES = (
    " The best on each dataset is in bold, and those not significantly worse are underlined "
    f"(paired tests with Holm's adjustment, at {LEVEL:.0%})."
)


def marked_cells(score: Score, models: Models) -> dict[ModelResults, str]:
    """Return the cells of one dataset's models that have a score, with their `EMPHASES`."""
    models, cells = score.ordered(models), {}
    estimates = [score.estimate(model) for model in models]
    for model, found, text in zip(models, estimates, with_errors(estimates), strict=True):
        text = captions.marks(model) + text  # in front, so that the digits line up
        if score.better and len(models) > 1 and found.mean == estimates[0].mean:
            text = Bold(text)
        elif score.difference(model, models[0]).is_within_noise:
            text = Underlined(text)
        cells[model] = text
    return cells


def rank_cells(ranks: pd.Series) -> dict[Any, str]:
    """Return the cells of mean ranks, with the best in bold."""
    return {name: (Bold if r == ranks.min() else str)(number(r, 1)) for name, r in ranks.items()}


def _rows(results: StudyResults, names: Iterable[str], columns: list[dict[str, str]]) -> list[Row]:
    """Return a row for each of these entrants, from columns that are by entrant."""
    return [
        [results.entrants[name].label, *(cells.get(name, MISSING) for cells in columns)]
        for name in dict.fromkeys(names)
        if any(name in cells for cells in columns)
    ]


def plain_table(
    results: StudyResults, name: str, caption: str, parts: Mapping[str, Callable[..., str]]
) -> TextTable:
    """Return methods by datasets, without errors. `parts` gives a model's cell, by heading."""
    groups = list(results.by_dataset.values())
    header = ["Method", *(models[0].dataset_label for models in groups)]
    table = TextTable(name, caption, header, results.models, may_span=True)
    for heading, cell in parts.items():
        columns = [{m.entrant: captions.marks(m) + cell(m) for m in models} for models in groups]
        table.parts[heading] = _rows(results, results.entrants, columns)
    return table


def by_dataset_table(results: StudyResults, score: Score) -> TextTable:
    """Return one score of the methods by datasets, in the order of their mean ranks."""
    groups = [c for own in results.by_dataset.values() if (c := marked_cells(score, own))]
    models, ranks = [model for cells in groups for model in cells], results.ranks(score.metric)
    titles = [next(iter(cells)).dataset_label for cells in groups]
    columns = [{model.entrant: text for model, text in cells.items()} for cells in groups]
    entrants = len({model.entrant for model in models})
    key = EMPHASES * (entrants > 1)
    if not ranks.empty:
        titles, columns = [*titles, "Mean rank"], [*columns, rank_cells(ranks.mean_rank)]
        key += f" Ranks are over {count(ranks.datasets.iloc[0], 'dataset')}."
    if len({(model.entrant, model.approach) for model in models}) > entrants:
        key += " A method's settings that its label leaves out differ between datasets."
    grid = [["Method", *titles], *_rows(results, [*ranks.index, *results.entrants], columns)]
    if len(groups) > max(_MOST_COLUMNS, entrants):
        grid = list(zip(["Dataset", *titles], *grid[1:], strict=True))
    header, *rows = grid
    caption = f"Test {score.name}; {score.hint}. {captions.errors(models, score.metric)}{key}"
    return TextTable(f"by-dataset-{score.key}", caption, header, models, {"": rows}, may_span=True)


def mean_rank_table(results: StudyResults) -> TextTable:
    """Return the mean ranks by each score that has a table, with their tests."""
    every = ((score, results.ranks(score.metric)) for score in scores_across(results.models))
    ranks = {score: own for score, own in every if not own.empty}
    table = TextTable(
        "mean-ranks",
        "Mean rank by each score of the test rows; 1 is the best. Two ranks differ significantly "
        f"if Friedman's p is at most {LEVEL} and they are over the critical difference apart. "
        + captions.budget(results.models),
        ["Method", *(score.title for score in ranks)],
        may_span=True,
    )
    if ranks:
        columns = [rank_cells(own.mean_rank) for own in ranks.values()]
        tests = [own.iloc[0] for own in ranks.values()]
        table.parts[""] = _rows(results, (name for cells in columns for name in cells), columns)
        table.parts["Tests"] = [
            ["Datasets", *(str(test.datasets) for test in tests)],
            ["Friedman's p", *(p_value(test.friedman_p) for test in tests)],
            ["Critical difference", *(number(test.critical_difference, 1) for test in tests)],
        ]
    return table
