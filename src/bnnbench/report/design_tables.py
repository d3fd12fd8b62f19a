"""Tables of what a study is made of: its datasets and their columns, its models, their choices."""

from collections.abc import Iterator
from typing import cast

from bnnbench.core.specs import SyntheticDataset, TableDataset
from bnnbench.datasets.tables.notes import Notes, describe
from bnnbench.planning.names import prior_in_words
from bnnbench.planning.study import Study, StudyModel
from bnnbench.report import captions
from bnnbench.report.results import StudyResults
from bnnbench.report.scores import score_of
from bnnbench.report.table import MISSING, Row, Table, number


def synthetic_datasets(study: Study) -> dict[str, SyntheticDataset]:
    """By name."""
    specs = {model.dataset: model.spec.dataset for model in study.models}
    return {name: spec for name, spec in specs.items() if isinstance(spec, SyntheticDataset)}


def datasets_table(study: Study) -> Iterator[Table]:
    """Of the built-in synthetic ones, if there are any."""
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


def models_table(results: StudyResults) -> Iterator[Table]:
    """With every setting that varies in the study."""
    study = results.study
    settings = [name for name in study.models[0].coordinates if name not in ("dataset", "epochs")]

    def row(model: StudyModel) -> Row:
        prior = {"prior": prior_in_words(model.spec.prior)} if "prior" in model.reads else {}
        values = ((model.coordinates | prior)[name] for name in settings)
        epochs = (
            model.spec.training.epochs
            if "training" in model.reads
            else model.coordinates.get("epochs")
        )
        return [
            model.title,
            *(MISSING if value is None else str(value) for value in values),
            f"{epochs:,}" if isinstance(epochs, int) else str(epochs or MISSING),
            captions.seeds(model),
        ]

    titles = ["σ" if s == "sigma_spec" else s.replace("_", " ").capitalize() for s in settings]
    key = " A prior lists the layers whose variances are not 1; n is a layer's inputs."
    yield Table(
        "models",
        f"The models of {study.name}.{key * ('prior' in settings)} {captions.budget(results)}",
        ["Model", *titles, "Epochs", "Seeds"],
        {
            results.label(dataset): [row(model) for model in study.models_on(dataset)]
            for dataset in study.datasets
        },
        text_columns=3,
    )


def columns_table(results: StudyResults, dataset: str) -> Iterator[Table]:
    """What was done to each column of a user's table."""
    model = results.study.models_on(dataset)[0]
    if isinstance(model.spec.dataset, TableDataset):
        notes = cast(Notes, results.first_run(model).notes)
        yield Table(
            f"columns-{dataset}",
            f"The columns of {results.label(dataset)}. "
            f"{'. '.join(describe(notes | {'columns': []}))}.",
            ["Column", "Role", "What was done"],
            {"": [[note["name"], note["role"], note["action"]] for note in notes["columns"]]},
            text_columns=3,
        )


def choices_table(results: StudyResults, dataset: str) -> Iterator[Table]:
    """The candidates of each `select` and `stack`."""
    parts: dict[str, list[Row]] = {}
    models = [model for model in results.study.models_on(dataset) if model.candidates]
    for model in models:
        own = results.choices[results.choices.model == model.name].groupby("candidate", sort=False)
        score = score_of(results, model.spec.params["by"])
        parts[f"{model.label}, by {score.name}"] = [
            [
                name,
                number(score.sign * rows.score.mean()),
                number(rows.weight.mean(), 2),
                str((rows.weight > 0).sum()),
            ]
            for name, rows in own
        ]
    if parts:
        yield Table(
            f"choices-{dataset}",
            f"The candidates on {results.label(dataset)}: their score on held-out training rows "
            "and their weight, as means across seeds, and the seeds that used them. "
            f"{captions.budget(results, models)}",
            ["Candidate", "Held-out score", "Weight", "Seeds"],
            parts,
        )
