"""Hønsi (2023), on the likelihood's σ in mean-field networks."""

from collections.abc import Iterable

from bnnbench.papers.honsi2023.comparison import (
    EPOCHS,
    PARTICLES,
    compare,
    comparison_items,
    is_short_of_thesis,
    tally,
)
from bnnbench.papers.honsi2023.conclusions import conclusion_sentences, conclusions_table
from bnnbench.papers.honsi2023.tables import as_in_the_thesis, baselines_table, selection_table
from bnnbench.planning.study import StudyModel
from bnnbench.report.page.contents import Item, Paper
from bnnbench.report.results.model import Models
from bnnbench.report.results.study import StudyResults


class Thesis(Paper):
    def opening(self, results: StudyResults) -> Iterable[Item]:
        return [*super().opening(results), conclusions_table(results.models)]

    def closing(self, results: StudyResults) -> Iterable[Item]:
        return comparison_items(results.models)

    def amended(self, item: Item, models: Models) -> Item:
        return as_in_the_thesis(item.name, models) or item

    def findings(self, results: StudyResults) -> list[str]:
        return [*conclusion_sentences(results.models), *tally(results.models)]

    def files(self, results: StudyResults) -> dict[str, str]:
        cells = compare(results.models)
        return {} if cells.empty else {"comparison.csv": cells.to_csv(index=False)}

    def on_budget(self, model: StudyModel) -> str:
        remark = f", short of the thesis's {EPOCHS:,} epochs at {PARTICLES} particles"
        return remark if is_short_of_thesis(model) else ""


THESIS = Thesis({"sigma-extremes": baselines_table, "model-selection": selection_table})
