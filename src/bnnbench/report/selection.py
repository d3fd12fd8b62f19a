"""Model selection, as in section 4.4 of the thesis: the lowest validation loss wins."""

from collections.abc import Iterator

from bnnbench.report import captions
from bnnbench.report.numbers import plus_minus, two_sd
from bnnbench.report.results import StudyResults
from bnnbench.report.table import Bold, Row, Table


def selection_table(results: StudyResults) -> Iterator[Table]:
    parts: dict[str, list[Row]] = {}
    for dataset in results.study.datasets:
        models = results.study.models_on(dataset)
        losses = [-results.values(model, "log_likelihood", "validation") for model in models]
        if not all(map(len, losses)):
            continue
        best = min(loss.mean() for loss in losses)
        parts[dataset] = []
        for model, loss in zip(models, losses, strict=True):
            errors = results.values(model, "rmse", "validation")
            cells = [plus_minus(v.mean(), two_sd(v), 2) for v in (loss, errors)]
            row = [model.name, captions.seeds(model), *cells]
            parts[dataset].append([Bold(text) for text in row] if loss.mean() == best else row)
    if parts:
        yield Table(
            "selection",
            "Model selection by the predictive negative log-likelihood of the validation rows: "
            "mean ± 2 SD across seeds, with the choice in bold. "
            + captions.budget(results.study.models),
            ["Model", "Seeds", "Validation NLL", "Validation RMSE"],
            parts,
        )
