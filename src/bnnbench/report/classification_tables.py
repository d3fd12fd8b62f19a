"""A classification dataset's tables."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from bnnbench.core.specs import LabelledDataset
from bnnbench.core.wording import listing
from bnnbench.datasets.labelled.catalogue import OTHER_INPUTS, how_to_supply
from bnnbench.metrics.classification import CALIBRATION_BINS, HIGH_CONFIDENCE
from bnnbench.planning.study import StudyModel
from bnnbench.report import captions
from bnnbench.report.results import StudyResults
from bnnbench.report.table import MISSING, Row, Table, number, plus_minus, two_sd
from bnnbench.report.tables import own_columns

NOT_AVAILABLE = "not available"
_TITLES = {"in_domain": "In distribution", "cifar10": "CIFAR", "mnist": "MNIST"}


def set_title(name: str) -> str:
    """Of a set of inputs."""
    return _TITLES.get(name, name.replace("-", " ").capitalize())


def labelled(model: StudyModel) -> LabelledDataset:
    """A classifier's dataset."""
    return cast(LabelledDataset, model.spec.dataset)


def _others(model: StudyModel) -> tuple[str, ...]:
    return OTHER_INPUTS[labelled(model).benchmark]


def shown_sets(model: StudyModel) -> list[str]:
    """The sets of inputs that tables have a column for, whether or not they are available."""
    return ["in_domain", *_others(model)]


def _cell(results: StudyResults, model: StudyModel, metric: str, name: str) -> str:
    if not len(results.values(model, "rows", name)):
        return NOT_AVAILABLE
    return number(results.mean(model, metric, name), 3)


def _with_spread(values: np.ndarray) -> str:
    return plus_minus(values.mean(), two_sd(values), 3) if len(values) else MISSING


def _sources(results: StudyResults, model: StudyModel, columns: list[str]) -> str:
    """What the columns were computed from, and how to fill those that are empty."""
    rows = {name: results.mean(model, "rows", name) for name in columns}
    sizes = [f"{set_title(name)} {size:,.0f}" for name, size in rows.items() if size > 0]
    text = f"Inputs: {listing(sizes)}."
    dataset = labelled(model)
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
            model.label,
            _cell(results, model, "accuracy", "in_domain"),
            *(_cell(results, model, "high_confidence", name) for name in columns),
        ]
        for model in models
    ]
    return Table(
        f"confidence-{dataset}",
        f"Test accuracy on {results.label(dataset)}, and the share of each set of inputs whose "
        f"top probability is at least {HIGH_CONFIDENCE}; out of distribution, lower is better. "
        f"Means over seeds. {captions.budget(results, models)} "
        f"{_sources(results, models[0], columns)}",
        ["Model", "Accuracy", *map(set_title, columns)],
        {"": ours},
    )


def _accuracy_table(results: StudyResults, dataset: str) -> Table:
    models, metrics = results.study.models_on(dataset), ["accuracy", "nll", "ece"]
    own = own_columns(results, classifies=True)
    metrics += [column.metric for column in own]

    def row(model: StudyModel, split: str) -> Row:
        scores = (_with_spread(results.values(model, metric, split)) for metric in metrics)
        return [model.label, captions.seeds(model), *scores]

    splits = {"Test": "in_domain", "Validation": "validation"}
    return Table(
        f"accuracy-{dataset}",
        f"Accuracy, negative log-likelihood and expected calibration error ({CALIBRATION_BINS} "
        f"bins) on {results.label(dataset)}: mean ± 2 SD across seeds. "
        f"{captions.budget(results, models)}",
        ["Model", "Seeds", "Accuracy", "NLL", "ECE", *(column.title for column in own)],
        {title: [row(model, split) for model in models] for title, split in splits.items()},
    )


def _detection_table(results: StudyResults, dataset: str) -> Table:
    models = results.study.models_on(dataset)
    others = _others(models[0])
    measures = {"Predictive entropy": "entropy", "Mutual information": "mutual_information"}
    return Table(
        f"detection-{dataset}",
        f"AUROC for telling each set of inputs from the test rows of {results.label(dataset)}; "
        "higher is better. One network has no mutual information. Means over seeds. "
        f"{captions.budget(results, models)}",
        ["Model", *map(set_title, others)],
        {
            title: [
                [model.label, *(_cell(results, model, f"auroc_{measure}", name) for name in others)]
                for model in models
            ]
            for title, measure in measures.items()
        },
    )


def classification_tables(results: StudyResults, dataset: str) -> Iterator[Table]:
    """Of confidence, of accuracy, and of telling other inputs from the test rows."""
    for table in (_confidence_table, _accuracy_table, _detection_table):
        yield table(results, dataset)


def wariest_finding(results: StudyResults, dataset: str) -> str:
    """Which model is the least overconfident."""

    def overconfidence(model: StudyModel) -> float:
        return float(
            np.nanmean([results.mean(model, "high_confidence", n) for n in _others(model)])
        )

    wariest = min(results.study.models_on(dataset), key=overconfidence)
    return (
        f"“{wariest.label}” is confident least often out of distribution: on "
        f"{overconfidence(wariest):.0%} of the inputs, averaged over the sets."
    )
