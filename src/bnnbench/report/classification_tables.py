"""A classification dataset's tables, with that of Pearce et al. (2020) beside ours."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from bnnbench.config.study import Model
from bnnbench.core.specs import LabelledDataset
from bnnbench.core.wording import listing
from bnnbench.datasets.labelled.exposures import OTHER_INPUTS, how_to_supply
from bnnbench.metrics.classification import CALIBRATION_BINS, HIGH_CONFIDENCE
from bnnbench.report import captions
from bnnbench.report.numbers import number, plus_minus, standard_error
from bnnbench.report.published import published
from bnnbench.report.results import StudyResults
from bnnbench.report.table import MISSING, Row, Table

NOT_AVAILABLE = "not available"
_TITLES = {"in_domain": "In distribution", "cifar10": "CIFAR", "mnist": "MNIST"}
_PUBLISHED_NAMES = {"in_domain": "in_distribution", "cifar10": "cifar"}
_PUBLISHED_NETWORKS = {"fashion": "3x100", "cifar10": "convnet", "imdb": "textnet"}


def set_title(name: str) -> str:
    return _TITLES.get(name, name.replace("-", " ").capitalize())


def _dataset(model: Model) -> LabelledDataset:
    return cast(LabelledDataset, model.spec.dataset)


def _others(model: Model) -> tuple[str, ...]:
    return OTHER_INPUTS[_dataset(model).benchmark]


def shown_sets(model: Model) -> list[str]:
    return ["in_domain", *_others(model)]


def _cell(results: StudyResults, model: Model, metric: str, name: str) -> str:
    if not len(results.values(model, "rows", name)):
        return NOT_AVAILABLE
    return number(results.mean(model, metric, name), 3)


def _with_error(values: np.ndarray) -> str:
    return plus_minus(values.mean(), standard_error(values), 3)


def _published_rows(models: list[Model], columns: list[str]) -> list[Row]:
    """Every published row of the benchmark, if some model has the published network."""
    benchmark, cells = _dataset(models[0]).benchmark, published("pearce2020_ood")
    if all(str(model.spec.architecture) != _PUBLISHED_NETWORKS[benchmark] for model in models):
        return []
    rows: list[Row] = []
    names = ["accuracy", *(_PUBLISHED_NAMES.get(name, name) for name in columns)]
    groups = cells[cells.dataset == benchmark].groupby(["method", "members"], sort=False)
    for (method, members), group in groups:
        values = dict(zip(group.column, group.value, strict=True))
        shown = (number(values[name], 3) if name in values else MISSING for name in names)
        rows.append([f"{members} × {method}", *shown])
    return rows


def _sources(results: StudyResults, model: Model, columns: list[str]) -> str:
    """What the columns were computed from, and how to fill those that are empty."""
    rows = {name: results.mean(model, "rows", name) for name in columns}
    sizes = [f"{set_title(name)} {size:,.0f}" for name, size in rows.items() if size > 0]
    text = f"Inputs: {listing(sizes)}."
    dataset = _dataset(model)
    if dataset.source_path:
        text += " The training and test rows are the user's own, not the maker's files."
    if dataset.train_rows:
        text += f" Trained on at most {dataset.train_rows:,} rows."
    for name in (name for name, size in rows.items() if not size > 0):
        text += f" For {set_title(name)}, {how_to_supply(name, model.dataset)}."
    return text


def _confidence_table(results: StudyResults, dataset: str) -> Table:
    models = results.study.models_on(dataset)
    columns = shown_sets(models[0])
    ours: list[Row] = [
        [
            model.name,
            _cell(results, model, "accuracy", "in_domain"),
            *(_cell(results, model, "high_confidence", name) for name in columns),
        ]
        for model in models
    ]
    parts, caveat = {"": ours}, ""
    if theirs := _published_rows(models, columns):
        parts = {"Ours": ours, "Pearce et al. (2020)": theirs}
        caveat = (
            "The threshold, the priors and the generated inputs are this project's choices, so the "
            "published rows compare only in their pattern. "
        )
    return Table(
        f"confidence-{dataset}",
        f"Test accuracy on {dataset}, and the share of each set of inputs whose top probability is "
        f"at least {HIGH_CONFIDENCE}; out of distribution, lower is better. Means over seeds. "
        f"{caveat}{captions.budget(models)} {_sources(results, models[0], columns)}",
        ["Model", "Accuracy", *map(set_title, columns)],
        parts,
    )


def _accuracy_table(results: StudyResults, dataset: str) -> Table:
    models, metrics = results.study.models_on(dataset), ("accuracy", "nll", "ece")

    def row(model: Model, split: str) -> Row:
        scores = (_with_error(results.values(model, metric, split)) for metric in metrics)
        return [model.name, captions.seeds(model), *scores]

    splits = {"Test": "in_domain", "Validation": "validation"}
    return Table(
        f"accuracy-{dataset}",
        f"Accuracy, negative log-likelihood and expected calibration error ({CALIBRATION_BINS} "
        f"bins) on {dataset}: mean ± 1 standard error. {captions.budget(models)}",
        ["Model", "Seeds", "Accuracy", "NLL", "ECE"],
        {title: [row(model, split) for model in models] for title, split in splits.items()},
    )


def _detection_table(results: StudyResults, dataset: str) -> Table:
    models = results.study.models_on(dataset)
    others = _others(models[0])
    measures = {"Predictive entropy": "entropy", "Mutual information": "mutual_information"}
    return Table(
        f"detection-{dataset}",
        f"AUROC for telling each set of inputs from the test rows of {dataset}; higher is better. "
        f"One network has no mutual information. Means over seeds. {captions.budget(models)}",
        ["Model", *map(set_title, others)],
        {
            title: [
                [model.name, *(_cell(results, model, f"auroc_{measure}", name) for name in others)]
                for model in models
            ]
            for title, measure in measures.items()
        },
    )


def classification_tables(results: StudyResults, dataset: str) -> Iterator[Table]:
    for table in (_confidence_table, _accuracy_table, _detection_table):
        yield table(results, dataset)


def classification_finding(results: StudyResults, dataset: str) -> str:
    models = results.study.models_on(dataset)

    def accuracy(model: Model) -> float:
        return results.mean(model, "accuracy", "in_domain")

    def overconfidence(model: Model) -> float:
        return float(
            np.nanmean([results.mean(model, "high_confidence", n) for n in _others(model)])
        )

    best, wariest = max(models, key=accuracy), min(models, key=overconfidence)
    return (
        f"On {dataset}, {best.name} has the highest test accuracy, {accuracy(best):.1%}. "
        f"{wariest.name} is confident least often out of distribution: on "
        f"{overconfidence(wariest):.0%} of the inputs, averaged over the sets."
    )
