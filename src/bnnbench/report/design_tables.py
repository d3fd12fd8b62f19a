"""Tables of what a study is made of: its datasets, its baselines and its models."""

from collections.abc import Iterator

from bnnbench.config.study import Model, Study
from bnnbench.core.specs import SyntheticDataset
from bnnbench.methods.registry import METHODS
from bnnbench.report import captions
from bnnbench.report.table import MISSING, Row, Table


def synthetic_datasets(study: Study) -> dict[str, SyntheticDataset]:
    specs = {model.dataset: model.spec.dataset for model in study.models}
    return {name: spec for name, spec in specs.items() if isinstance(spec, SyntheticDataset)}


def has_true_sigma(model: Model) -> bool:
    dataset, sigma = model.spec.dataset, model.spec.sigma
    if not isinstance(dataset, SyntheticDataset):
        return False
    return not sigma.standardized and sigma.value == dataset.noise


def datasets_table(study: Study) -> Iterator[Table]:
    rows: list[Row] = [
        [
            *(name, spec.function, str(spec.dimensions), f"{spec.n_train:,}", f"{spec.n_test:,}"),
            *(f"[−{spec.bound:g}, {spec.bound:g}]", f"{spec.noise:g}"),
        ]
        for name, spec in synthetic_datasets(study).items()
    ]
    if rows:
        yield Table(
            "datasets",
            "The synthetic datasets. Out of domain, every input lies beyond the range, by up to "
            "its bound again.",
            ["Dataset", "Function", "Inputs", "Train rows", "Test rows", "Range", "Noise SD"],
            {"": rows},
            text_columns=2,
        )


def baselines_table(study: Study) -> Iterator[Table]:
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
            + captions.budget(baselines),
            ["Dataset", "Architecture", "Weights", "σ", "Learning rate", "Batch size"],
            {"": rows},
            text_columns=2,
        )


def models_table(study: Study) -> Iterator[Table]:
    settings = [name for name in study.models[0].coordinates if name not in ("dataset", "epochs")]

    def row(model: Model) -> Row:
        values = (model.coordinates[name] for name in settings)
        is_trained = "training" in METHODS[model.spec.method].settings
        return [
            model.name,
            *(MISSING if value is None else str(value) for value in values),
            f"{model.spec.training.epochs:,}" if is_trained else MISSING,
            captions.seeds(model),
        ]

    titles = ["σ" if s == "sigma_spec" else s.replace("_", " ").capitalize() for s in settings]
    yield Table(
        "models",
        f"The models of {study.name}. {captions.budget(study.models)}",
        ["Model", *titles, "Epochs", "Seeds"],
        {dataset: [row(model) for model in study.models_on(dataset)] for dataset in study.datasets},
        text_columns=3,
    )
