"""The tables that single studies of σ have beyond what every study has."""

from collections.abc import Iterator

from bnnbench.core.specs import SyntheticDataset
from bnnbench.planning.study import StudyModel
from bnnbench.report import captions
from bnnbench.report.design_tables import synthetic_datasets
from bnnbench.report.results import StudyResults
from bnnbench.report.table import Bold, Row, Table, plus_minus, two_sd


def has_true_sigma(model: StudyModel) -> bool:
    """Whether its σ is fixed at the noise of its synthetic dataset."""
    dataset, sigma = model.spec.dataset, model.spec.sigma
    if not isinstance(dataset, SyntheticDataset):
        return False
    return not sigma.standardized and sigma.value == dataset.noise


def baselines_table(results: StudyResults) -> Iterator[Table]:
    """The models with the true σ."""
    study = results.study
    rows: list[Row] = []
    baselines = [model for model in study.models if has_true_sigma(model)]
    for model in baselines:
        inputs = synthetic_datasets(study)[model.dataset].dimensions
        architecture, training = model.spec.architecture, model.spec.training
        size = f"{architecture.parameter_count(inputs):,}"
        schedule = [f"{training.learning_rate:g}", str(training.batch_size)]
        rows.append([model.dataset, str(architecture), size, str(model.spec.sigma), *schedule])
    if rows:
        yield Table(
            "baselines",
            "The baseline of each dataset, whose σ is the true noise. "
            + captions.budget(results, baselines),
            ["Dataset", "Architecture", "Weights", "σ", "Learning rate", "Batch size"],
            {"": rows},
            text_columns=2,
        )


def selection_table(results: StudyResults) -> Iterator[Table]:
    """As in section 4.4 of the thesis: the lowest validation loss wins."""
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
            cells = [plus_minus(v.mean(), two_sd(v), 2) for v in (-loss, errors)]
            row = [model.title, captions.seeds(model), *cells]
            parts[dataset].append([Bold(text) for text in row] if loss.mean() == best else row)
    if parts:
        yield Table(
            "selection",
            "Model selection by the predictive log-likelihood of the validation rows: "
            "mean ± 2 SD across seeds, with the choice in bold. " + captions.budget(results),
            ["Model", "Seeds", "Validation log-likelihood", "Validation RMSE"],
            parts,
        )
