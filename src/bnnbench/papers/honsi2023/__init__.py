"""Hønsi (2023), on the likelihood's σ in mean-field networks."""

from collections.abc import Iterator, Sequence

from bnnbench.papers.honsi2023 import comparison, conclusions, tables
from bnnbench.planning.study import StudyModel
from bnnbench.report.contents import Item, Paper
from bnnbench.report.results import StudyResults

_BY_STUDY = {
    "sigma-extremes": tables.baselines_table,
    "model-selection": tables.selection_table,
}


class Thesis(Paper):
    def opening(self, results: StudyResults) -> Iterator[Item]:
        if results.study.name in _BY_STUDY:
            yield from _BY_STUDY[results.study.name](results)
        yield from conclusions.conclusions_table(results)

    def closing(self, results: StudyResults) -> Iterator[Item]:
        return comparison.comparison_items(results)

    def findings(self, results: StudyResults) -> list[str]:
        return [*conclusions.conclusion_sentences(results), *comparison.sentences(results)]

    def files(self, results: StudyResults) -> dict[str, str]:
        cells = comparison.compare(results)
        return {} if cells.empty else {"comparison.csv": cells.to_csv(index=False)}

    def has_a_name_for(self, model: StudyModel) -> bool:
        return model.spec.params.get("protocol") == "thesis"

    def on_budget(self, models: Sequence[StudyModel]) -> str:
        if not any(map(comparison.is_short_of_thesis, models)):
            return ""
        return (
            f", short of the thesis's {comparison.EPOCHS:,} epochs at {comparison.PARTICLES} "
            "particles"
        )
