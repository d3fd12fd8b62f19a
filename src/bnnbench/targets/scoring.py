"""A run's stored predictions to its scores, under the built-in metrics and the user's."""

import math
import re
from collections.abc import Mapping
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
from bnnbench.distributions.probabilities import Probabilities
from bnnbench.distributions.storage import from_stored, has_shape
from bnnbench.metrics import classification, regression
from bnnbench.metrics.metric import Metric
from bnnbench.targets import Target

BUILT_IN = regression.METRICS | regression.SHAPE_METRICS | classification.METRICS
# What bnnbench itself reports, which a user's metric must not be taken for.
BUILT_IN_NAMES = {
    *(BUILT_IN | classification.CONFIDENCE_METRICS),
    *("ood_auroc", "training_rows", "sigma", "sigma_sd", "sigma_at_bound", "rows_used"),
    *("r_hat", "effective_sample_size", "tail_effective_sample_size", "divergences"),
    *("weight_sd_mean", "weight_sd_min", "weight_sd_max", "chosen_dropout_rate"),
    *("r_hat_between_chains", "step_size", "least_sigma", "df"),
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

    return Metric(score, own.better, is_signed=True)


def metrics_for(target: Target, own: Mapping[str, OwnMetric]) -> dict[str, Metric]:
    """Return the built-in metrics and the user's that score this kind of target, by name."""
    users = {n: _of_the_user(metric) for n, metric in own.items() if metric.task == target.task}
    return target.built_in_metrics() | users


def score(predictive: Predictive, y: Any, metrics: Mapping[str, Metric]) -> dict[str, float]:
    """A score that does not exist for this distribution is left out."""
    scores = {}
    for name, metric in metrics.items():
        with suppress(UndefinedError):
            scores[name] = float(metric.function(predictive, y))
    return scores


def auroc(negatives: np.ndarray, positives: np.ndarray) -> float:
    """The chance that a positive outscores a negative, with a tie counting half."""
    ordered = np.sort(negatives)
    below = np.searchsorted(ordered, positives, side="left")
    not_above = np.searchsorted(ordered, positives, side="right")
    return float(np.mean(below + not_above) / (2 * len(negatives)))


def score_run(
    target: Target,
    predictions: Mapping[str, Arrays],
    summary: dict[str, float],
    own: Mapping[str, OwnMetric],
) -> Scores:
    """The summary and `ood_auroc` go under `WHOLE_RUN`."""
    metrics = metrics_for(target, own)
    if not has_shape(predictions["train"]):
        metrics = {n: m for n, m in metrics.items() if n not in regression.SHAPE_METRICS}
    scores = {name: score(from_stored(p), p["y"], metrics) for name, p in predictions.items()}
    # A name is that of a split's metric or of a whole run's, never both.
    taken = {*metrics, *FIXED_COLUMNS}
    whole = {re.sub(r"[^\w.-]", "_", name): value for name, value in summary.items()}
    whole = {f"summary_{n}" if n in taken else n: value for n, value in whole.items()}
    scores[WHOLE_RUN] = whole | {"training_rows": len(predictions["train"]["y"])}
    if "out_of_domain" in predictions:
        doubts = (from_stored(predictions[name]).doubt for name in ("in_domain", "out_of_domain"))
        scores[WHOLE_RUN]["ood_auroc"] = auroc(*doubts)
    return scores


def score_probe(target: Target, sets: Mapping[str, Arrays], own: Mapping[str, OwnMetric]) -> Scores:
    """Of images or text. Unlabelled inputs are scored by how well they are told from test rows."""
    beliefs = {name: Probabilities(s["log_probabilities"], logs=True) for name, s in sets.items()}
    inside, scores = beliefs["in_domain"], {}
    for name, held in beliefs.items():
        scores[name] = score(held, None, classification.CONFIDENCE_METRICS)
        if "y" in sets[name]:
            scores[name] |= score(held, sets[name]["y"], metrics_for(target, own))
        else:
            scores[name]["auroc_entropy"] = auroc(inside.entropy, held.entropy)
            if len(inside.members) > 1:
                disagreements = (inside.mutual_information, held.mutual_information)
                scores[name]["auroc_mutual_information"] = auroc(*disagreements)
    return scores
