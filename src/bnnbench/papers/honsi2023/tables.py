"""The thesis's own tables: of errors and SDs, of its baselines, and of its model selection."""

from collections.abc import Iterator

from bnnbench.papers.honsi2023.comparison import follows_thesis
from bnnbench.papers.honsi2023.conclusions import GAUSSIAN, has_true_sigma
from bnnbench.report.results.model import ModelResults, Models
from bnnbench.report.results.study import StudyResults
from bnnbench.report.tables.metrics import GROUPS, Shown, metric_table
from bnnbench.report.tables.table import Bold, TextTable
from bnnbench.report.text import captions
from bnnbench.report.text.numbers import across_seeds

_ERRORS = [Shown("sigma"), Shown("rmse"), Shown("mae"), Shown("log_likelihood", 2)]
_GROUPS = {"errors": GROUPS["errors"]._replace(columns=_ERRORS)}
_GROUPS |= {name: GROUPS[name] for name in ("predictive-sd", "weight-sd")}


def _name(model: ModelResults) -> str:
    return model.title if follows_thesis(model) else model.label


def as_in_the_thesis(name: str, models: Models) -> TextTable | None:
    """Return the table of this name with the thesis's scores and names, if it has such a table."""
    group = name.removesuffix(f"-{models[0].dataset}")
    if group in _GROUPS and any(map(follows_thesis, models)):
        return metric_table(group, _GROUPS[group], models, _name)
    return None


def baselines_table(results: StudyResults) -> Iterator[TextTable]:
    """Yield the table of the models with the true σ."""
    baselines = list(filter(has_true_sigma, results.models))
    caption = "The baseline of each dataset, whose σ is the true noise."
    header = ["Dataset", "Architecture", "Weights", "σ", "Learning rate", "Batch size"]
    table = TextTable("baselines", caption, header, baselines, text_columns=2)
    for model in baselines:
        spec, training = model.spec, model.spec.training
        size = f"{spec.architecture.parameter_count(spec.dataset.dimensions):,}"  # type: ignore[union-attr]
        schedule = f"{training.learning_rate:g}", str(training.batch_size)
        table.add(model.dataset, str(spec.architecture), size, str(spec.sigma), *schedule)
    yield table


def selection_table(results: StudyResults) -> Iterator[TextTable]:
    """Yield section 4.4 of the thesis, in which the lowest validation loss wins."""
    table = TextTable(
        "selection",
        "Model selection by the predictive log-likelihood of the validation rows: mean ± 2 SD "
        f"across seeds, with the choice in bold. {GAUSSIAN}",
        ["Model", "Seeds", "Validation log-likelihood", "Validation RMSE"],
        results.models,
    )
    for dataset, models in results.by_dataset.items():
        means = {model: model.mean("log_likelihood", "validation") for model in models}
        for model in models if all(m.has("log_likelihood", "validation") for m in models) else ():
            cells = (
                across_seeds(model.values(n, "validation"), 2) for n in ("log_likelihood", "rmse")
            )
            row = [model.title + captions.marks(model), captions.seeds(model), *cells]
            table.add(
                *map(Bold if means[model] == max(means.values()) else str, row), under=dataset
            )
    yield table
