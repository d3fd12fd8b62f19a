"""Tables of what a study is made of: its datasets and their columns, its models, their choices."""

from typing import cast

import pandas as pd

from bnnbench.core.specs import SyntheticDataset
from bnnbench.datasets.tables.notes import Notes, describe
from bnnbench.methods.auto import RECIPES
from bnnbench.planning.names import prior_in_words
from bnnbench.report.results.model import ModelResults, Models
from bnnbench.report.results.scores import score_of
from bnnbench.report.results.study import StudyResults
from bnnbench.report.tables.table import TextTable
from bnnbench.report.text import captions
from bnnbench.report.text.numbers import MISSING, number


def datasets_table(results: StudyResults) -> TextTable:
    """Return the settings of the study's built-in synthetic datasets."""
    table = TextTable(
        "datasets",
        "The synthetic datasets. Out of domain, every input lies beyond the range, by up to its "
        "bound again.",
        ["Dataset", "Function", "Inputs", "Train rows", "Test rows", "Range", "Noise SD"],
        text_columns=2,
    )
    for name, (model, *_) in results.by_dataset.items():
        if isinstance(spec := model.spec.dataset, SyntheticDataset):
            sizes = (f"{size:,}" for size in (spec.dimensions, spec.n_train, spec.n_test))
            bounds = f"[−{spec.bound:g}, {spec.bound:g}]"
            table.add(name, spec.function, *sizes, bounds, f"{spec.noise:g}")
    return table


def models_table(results: StudyResults) -> TextTable:
    """Return the models, with every setting that varies in the study."""
    settings = [name for name in results.models[0].coordinates if name not in ("dataset", "epochs")]
    titles = ["σ" if s == "sigma_spec" else s.replace("_", " ").capitalize() for s in settings]
    key = " A prior lists the layers whose variances are not 1; n is a layer's inputs."
    caption = f"The models of {results.study.name}.{key * ('prior' in settings)}"
    header = ["Model", *titles, "Epochs", "Seeds"]
    table = TextTable("models", caption, header, results.models, text_columns=3)
    for model in (model for models in results.by_dataset.values() for model in models):
        values = dict(model.coordinates)
        values |= {"prior": prior_in_words(model.spec.prior)} if "prior" in model.reads else {}
        epochs = model.spec.training.epochs if "training" in model.reads else values.get("epochs")
        table.add(
            model.title + captions.marks(model),
            *(MISSING if values[name] is None else str(values[name]) for name in settings),
            f"{epochs:,}" if isinstance(epochs, int) else str(epochs or MISSING),
            captions.seeds(model),
            under=model.dataset_label,
        )
    return table


def columns_table(model: ModelResults) -> TextTable:
    """Return what was done to each column of the user's table that a model is on."""
    notes = cast(Notes, model.outlines[0].notes)
    reading = ". ".join(describe({"files": notes["files"], "columns": []}))
    return TextTable(
        f"columns-{model.dataset}",
        f"The columns of {model.dataset_label}. {reading}.",
        ["Column", "Role", "What was done"],
        parts={"": [[note["name"], note["role"], note["action"]] for note in notes["columns"]]},
        text_columns=3,
    )


def _candidates(model: ModelResults) -> list[str]:
    """Return the names of a model's candidates. A recipe's own would list its internal settings."""
    if (recipe := model.coordinates["method"]) not in RECIPES:
        return model.candidates
    kinds = (each.method.removeprefix(f"{recipe}-") for each in model.spec.candidates or ())
    return [f"part {place}: {kind}" for place, kind in enumerate(kinds, 1)]


def choices_table(models: Models) -> TextTable:
    """Return the candidates of each `select` and `stack` on one dataset."""
    choosing = [model for model in models if model.candidates]
    table = TextTable(
        f"choices-{models[0].dataset}",
        f"The candidates on {models[0].dataset_label}: their score on held-out training rows and "
        "their weight, as means across seeds, and the seeds that used them.",
        ["Candidate", "Held-out score", "Weight", "Seeds"],
        choosing,
    )
    for model in choosing:
        score = score_of(models, model.spec.params["by"])
        for name, scores, weights in zip(_candidates(model), *model.choices, strict=True):
            mean = score.sign * pd.Series(scores).mean()  # of the seeds in which it did not diverge
            cells = number(mean), number(weights.mean(), 2), str((weights > 0).sum())
            table.add(name, *cells, under=f"{captions.marked(model)}, by {score.name}")
    return table
