"""The thesis's own tables: of errors and SDs, of its baselines, and of its model selection."""

from collections.abc import Iterator

from bnnbench.papers.honsi2023.comparison import follows_thesis
from bnnbench.papers.honsi2023.conclusions import GAUSSIAN, has_true_sigma
from bnnbench.report.results.model import ModelResults
from bnnbench.report.results.study import StudyResults
from bnnbench.report.tables.metrics import GROUPS, metric_table
from bnnbench.report.tables.table import Bold, TextTable
from bnnbench.report.text import captions
from bnnbench.report.text.numbers import across_seeds

_HELD = "validation"
_GROUPS = {name: GROUPS[name] for name in ("predictive-sd", "weight-sd")}
_GROUPS["errors"] = ("Errors", {"sigma": None, "rmse": None, "mae": None, "log_likelihood": 2})


def _name(model: ModelResults) -> str:
    return model.title if follows_thesis(model) else model.label


def thesis_tables(results: StudyResults) -> Iterator[TextTable]:
    """Yield three of the usual tables with the thesis's scores and names, where it has a model."""
    for models in results.by_dataset.values():
        if any(map(follows_thesis, models)):
            yield from (metric_table(n, *group, models, _name) for n, group in _GROUPS.items())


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
        scored = (model for model in models if model.has("log_likelihood", _HELD))
        means = {model: model.mean("log_likelihood", _HELD) for model in scored}
        for model, mean in means.items():
            cells = (across_seeds(model.values(n, _HELD), 2) for n in ("log_likelihood", "rmse"))
            row = [model.title + captions.marks(model), captions.seeds(model), *cells]
            table.add(*map(Bold if mean == max(means.values()) else str, row), under=dataset)
    yield table
