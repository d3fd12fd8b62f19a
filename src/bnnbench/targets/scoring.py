"""A run's stored predictions to its scores, under the built-in metrics and the user's."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np

from bnnbench.core.arrays import Arrays, as_array
from bnnbench.core.context import seeded
from bnnbench.core.errors import UndefinedError, UserCodeError
from bnnbench.core.specs import OwnMetric
from bnnbench.core.splits import FIXED_COLUMNS, WHOLE_RUN, Scores
from bnnbench.core.usercode import as_arguments, blamed, load
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.storage import from_stored, has_shape
from bnnbench.metrics import classification, decisions, regression
from bnnbench.metrics.classification import auroc
from bnnbench.metrics.metric import Metric
from bnnbench.targets import Target

TEST_SPLITS = ("in_domain", "out_of_domain")
# Standard errors use the rows of this many seeds. Leaving the others out can only widen them.
SEEDS_WITH_TERMS = 5
BUILT_IN = regression.METRICS | classification.METRICS | decisions.METRICS
# What bnnbench itself reports, which a user's metric must not be taken for.
BUILT_IN_NAMES = {
    *BUILT_IN,
    *("ood_auroc", "training_rows", "sigma", "sigma_sd", "sigma_at_bound", "rows_used"),
    *("r_hat", "effective_sample_size", "tail_effective_sample_size", "divergences"),
    *("weight_sd_mean", "weight_sd_min", "weight_sd_max", "chosen_dropout_rate"),
    *("r_hat_between_chains", "step_size", "least_sigma", "df"),
    *("drift", "bias", "acceptance", "shape"),
}


def _of_the_user(own: OwnMetric) -> Metric:
    def score(predictive: Predictive, y: np.ndarray) -> float:
        function, missing = load(own.use.reference), None
        with seeded(0), blamed(f"{own.use.reference} failed", function):
            try:
                # Copies, since it may change them in place and other metrics follow.
                given = deepcopy(predictive), y.copy()
                value = as_array(function(*given, **as_arguments(function, own.use.params)))
            except UndefinedError as error:
                missing = error
            else:
                if value.shape or value.dtype.kind not in "biuf" or math.isnan(value):
                    found = f"an array of the shape {value.shape}" if value.shape else value.item()
                    raise UserCodeError(f"it must return one number that is not NaN, not {found}.")
                return float(value)
        raise missing

    return Metric(score, own.better, has_terms=False, is_signed=True)


def metrics_for(target: Target, own: Mapping[str, OwnMetric]) -> dict[str, Metric]:
    """Return the built-in metrics and the user's that score this kind of target, by name."""
    users = {n: _of_the_user(metric) for n, metric in own.items() if metric.task == target.task}
    return target.built_in_metrics() | users


def _values(predictive: Predictive, y: Any, metrics: Mapping[str, Metric]) -> Iterator[tuple]:
    for name, metric in metrics.items():
        if y is not None or not metric.needs_targets:
            with suppress(UndefinedError):
                yield name, metric.function(predictive, y)


def score(predictive: Predictive, y: Any, metrics: Mapping[str, Metric]) -> dict[str, float]:
    """Return the scores that exist for this distribution. `y` is None for unlabelled inputs."""
    return {name: float(np.mean(value)) for name, value in _values(predictive, y, metrics)}


def row_terms(target: Target, stored: Arrays) -> Arrays:
    """Return each row's term of the built-in scores that are means over a split's rows."""
    metrics = {name: m for name, m in target.built_in_metrics().items() if m.has_terms}
    return dict(_values(from_stored(stored), stored["y"], metrics))


def _detection(inside: Any, outside: Any) -> dict[str, float]:
    """Score how well a classifier tells unlabelled inputs from its test rows."""
    measures = ["entropy", "mutual_information"] if len(inside.members) > 1 else ["entropy"]
    return {f"auroc_{m}": auroc(getattr(inside, m), getattr(outside, m)) for m in measures}


def score_run(
    target: Target,
    predictions: Mapping[str, Arrays],
    summary: dict[str, float],
    own: Mapping[str, OwnMetric],
) -> Scores:
    """Score each split. The method's summary and `ood_auroc` go under `WHOLE_RUN`."""
    metrics, scores = metrics_for(target, own), {}
    if not predictions:  # an experiment, which has scored itself
        return {TEST_SPLITS[0]: summary, WHOLE_RUN: {}}
    if not all(map(has_shape, predictions.values())):
        metrics = {name: m for name, m in metrics.items() if name not in regression.NEED_A_SHAPE}
    for split, stored in predictions.items():
        scores[split] = score(predictive := from_stored(stored), stored.get("y"), metrics)
        if "y" not in stored:
            scores[split] |= _detection(from_stored(predictions["in_domain"]), predictive)
    # A name is that of a split's metric or of a whole run's, never both.
    taken = {*metrics, *FIXED_COLUMNS}
    whole = {re.sub(r"[^\w.-]", "_", name): value for name, value in summary.items()}
    whole = {f"summary_{n}" if n in taken else n: value for n, value in whole.items()}
    if "train" in predictions:
        whole["training_rows"] = len(predictions["train"]["y"])
    if "out_of_domain" in predictions:
        whole["ood_auroc"] = auroc(*(from_stored(predictions[s]).doubt for s in TEST_SPLITS))
    return scores | {WHOLE_RUN: whole}
