"""Tables of what classifiers make of the other inputs that they are probed with."""

from typing import cast

from bnnbench.core.specs import LabelledDataset
from bnnbench.core.wording import listing
from bnnbench.datasets.labelled.catalogue import how_to_supply
from bnnbench.metrics.classification import HIGH_CONFIDENCE
from bnnbench.report.results.model import TEST, ModelResults, Models
from bnnbench.report.tables.table import TextTable
from bnnbench.report.text.captions import input_set, marked
from bnnbench.report.text.numbers import number


def _cell(model: ModelResults, metric: str, name: str) -> str:
    return number(model.mean(metric, name), 3) if model.has("rows", name) else "not available"


def _sources(model: ModelResults) -> str:
    """Say what the columns were computed from, and how to fill those that are empty."""
    dataset, sets = cast(LabelledDataset, model.spec.dataset), model.probed_sets
    sizes = (f"{input_set(n)} {model.mean('rows', n):,.0f}" for n in sets if model.has("rows", n))
    text = f"Inputs: {listing(sizes)}."
    if dataset.source_path:
        text += " The training and test rows are the user's own, not the maker's files."
    if dataset.train_rows:
        text += f" Trained on at most {dataset.train_rows:,} rows."
    for name in (name for name in sets if not model.has("rows", name)):
        text += f" For {input_set(name)}, {how_to_supply(name, model.dataset)}."
    return text


def probe_tables(models: Models) -> list[TextTable]:
    """Return how often each model is confident, and how well it tells each set from test rows."""
    first, sets, others = models[0], models[0].probed_sets, models[0].probed_sets[1:]
    confidence = TextTable(
        f"confidence-{first.dataset}",
        f"Test accuracy on {first.dataset_label}, and the share of each set of inputs whose top "
        f"probability is at least {HIGH_CONFIDENCE}; out of distribution, lower is better. Means "
        f"over seeds. {_sources(first)}",
        ["Model", "Accuracy", *map(input_set, sets)],
        models,
    )
    detection = TextTable(
        f"detection-{first.dataset}",
        f"AUROC for telling each set of inputs from the test rows of {first.dataset_label}; higher "
        "is better. One network has no mutual information. Means over seeds.",
        ["Model", *map(input_set, others)],
        models,
    )
    measures = {"entropy": "Predictive entropy", "mutual_information": "Mutual information"}
    for model in models:
        shares = (_cell(model, "high_confidence", name) for name in sets)
        confidence.add(marked(model), _cell(model, "accuracy", TEST), *shares)
        for measure, title in measures.items():
            areas = (_cell(model, f"auroc_{measure}", name) for name in others)
            detection.add(marked(model), *areas, under=title)
    return [confidence, detection]
