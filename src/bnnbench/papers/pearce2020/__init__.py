"""Pearce, Leibfried and Brintrup (2020), on anchored ensembles."""

from collections.abc import Iterable

from bnnbench.papers.pearce2020.comparison import add_published_rows, benchmark_tables
from bnnbench.papers.pearce2020.convergence import convergence_items, toy_plots
from bnnbench.papers.pearce2020.rms_theory import rms_items
from bnnbench.papers.published import standard_set
from bnnbench.planning.study import Study
from bnnbench.report.page.contents import Item, Paper
from bnnbench.report.results.model import Models
from bnnbench.report.results.study import StudyResults
from bnnbench.report.tables.table import TextTable


class AnchoredEnsembling(Paper):
    def opening(self, results: StudyResults) -> Iterable[Item]:
        return [*super().opening(results), *benchmark_tables(results)]

    def uses_nll(self, study: Study) -> bool:
        return any(map(standard_set, study.models))

    def amended(self, item: Item, models: Models) -> Item:
        if isinstance(item, TextTable) and item.name.startswith("confidence-"):
            add_published_rows(item, models)
        return item


ANCHORED_ENSEMBLING = AnchoredEnsembling(
    {"gp-convergence": convergence_items, "toy-regression": toy_plots, "rms-theory": rms_items}
)
