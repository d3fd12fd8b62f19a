"""Pearce, Leibfried and Brintrup (2020), on anchored ensembles."""

from collections.abc import Iterator

from bnnbench.papers.pearce2020.comparison import (
    benchmark_tables,
    standard_set,
    with_published_rows,
)
from bnnbench.papers.pearce2020.convergence import convergence_items, toy_plots
from bnnbench.papers.pearce2020.rms_theory import rms_items
from bnnbench.report.contents import Item, Paper
from bnnbench.report.results import StudyResults
from bnnbench.report.table import Table

_BY_STUDY = {
    "gp-convergence": convergence_items,
    "toy-regression": toy_plots,
    "rms-theory": rms_items,
}


class AnchoredEnsembling(Paper):
    def opening(self, results: StudyResults) -> Iterator[Item]:
        if results.study.name in _BY_STUDY:
            yield from _BY_STUDY[results.study.name](results)
        yield from benchmark_tables(results)

    def uses_nll(self, results: StudyResults) -> bool:
        return any(map(standard_set, results.study.models))

    def amended(self, item: Item, results: StudyResults) -> Item:
        if isinstance(item, Table) and item.name.startswith("confidence-"):
            models = results.study.models_on(item.name.removeprefix("confidence-"))
            return with_published_rows(item, models)
        return item
