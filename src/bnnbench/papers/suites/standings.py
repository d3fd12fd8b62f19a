"""Our methods among the published ones, on the density suite and on TabArena's first fold."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from bnnbench.core.specs import SuiteDataset
from bnnbench.core.wording import count
from bnnbench.papers.published import published
from bnnbench.report.results.model import TEST, ModelResults
from bnnbench.report.results.study import StudyResults
from bnnbench.report.tables.table import Bold, TextTable
from bnnbench.report.text.numbers import number

_PUBLISHED = " (published)"
_DENSITY_REFERENCE, _ARENA_REFERENCE = "TabPFN-2.5", "TA-TABPFN-3 (default)"
_DENSITY_SOURCE = (
    "Published figures are from the repository rizbicki/tabDensityComparisons, on the same rows "
    "and splits. Its grid of 200 points cannot hold a point mass, which flatters a model that has "
    "them, so judge by the median ratio."
)
_ARENA_SOURCE = (
    "Published figures are from an example's output in the history of autogluon/tabarena, and are "
    "not its official leaderboard. The error is the RMSE, 1 − AUC for two classes, or else the "
    "log loss. One fold is noisy on a small table, so judge by the mean rank."
)


def _standings(
    name: str, caption: str, errors: pd.DataFrame, reference: str, results: StudyResults
) -> Iterator[TextTable | str]:
    """Rank the rows of `errors`, which is methods by tables, on the tables that all have."""
    errors = errors.dropna(axis=1)
    ranks, ratios = errors.rank().mean(axis=1), errors / errors.loc[reference + _PUBLISHED]
    tables = count(errors.shape[1], "table")
    header = ["Place", "Method", "Mean rank", "Median ratio", "Geometric mean", "Worst", "Wins"]
    caption = f"{caption} on {tables}, with its ratio to that of {reference}. "
    source = _ARENA_SOURCE if reference == _ARENA_REFERENCE else _DENSITY_SOURCE
    table = TextTable(name, caption + source, header, results.models, text_columns=2, may_span=True)
    ours = []
    for place, (method, rank) in enumerate(ranks.sort_values(kind="stable").items(), 1):
        own, is_ours = ratios.loc[method], not method.endswith(_PUBLISHED)
        summary = own.median(), np.exp(np.log(own).mean()), own.max()
        cells = number(rank, 1), *(number(value, 3) for value in summary), str((own < 1).sum())
        table.add(str(place), Bold(method) if is_ours else method, *cells)
        ours += [(method, place, own.median())] * is_ours
    yield table
    shown = [method for method, *_ in ours]
    by_table = TextTable(
        f"{name}-by-table", f"{caption}Under 1 is better.", ["Table", *shown], may_span=True
    )
    for label, own in ratios.loc[shown].items():
        by_table.add(label, *(number(value, 3) for value in own))
    yield by_table
    added = {model.label for model in results.models if model.spec.use}
    for method, place, ratio in (each for each in ours if each is ours[0] or each[0] in added):
        yield (
            f"Among the published entries, “{method}” is in place {place} of {len(ranks)} by mean "
            f"rank on {tables}. Its error is a median {ratio:.3f} times that of {reference}."
        )


def _arena_error(model: ModelResults) -> float:
    """Return the error on the first fold, which alone has published figures."""
    metric = {0: "rmse", 2: "roc_auc"}.get(len(model.target.classes), "nll")
    value = model.scores[metric, TEST][0] if model.has(metric) and 0 in model.runs else np.nan
    return 1 - value if metric == "roc_auc" else value


def suite_items(results: StudyResults) -> Iterator[TextTable | str]:
    """Yield the standings for each suite that some of the study's datasets belong to."""
    ours: dict[int, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for model in results.models:
        if isinstance(spec := model.spec.dataset, SuiteDataset) and spec.table:
            error = _arena_error(model) if spec.is_task else model.mean("mixture_crps")
            ours[0 if spec.is_task else spec.shape[0]][spec.table][model.label] = error
    for rows, errors in ours.items():
        if rows:
            theirs = published("suites/density").query(f"rows == {rows}")
            theirs = theirs.pivot(index="method", columns="table", values="error")
            words = f"density-{rows}", f"Test CRPS at n = {rows:,}"
        else:
            theirs, words = published("suites/arena").set_index("method"), ("arena", "Test error")
        both = pd.concat([pd.DataFrame(errors).dropna(how="all"), theirs.add_suffix(_PUBLISHED, 0)])
        if len(theirs) and len(both) > len(theirs) and both.notna().all().any():
            reference = _DENSITY_REFERENCE if rows else _ARENA_REFERENCE
            yield from _standings(f"published-{words[0]}", words[1], both, reference, results)
