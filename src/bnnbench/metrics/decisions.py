"""Scores of predictions for several rows at once, and of the decisions that rest on them."""

from typing import Any, NoReturn

import numpy as np

from bnnbench.core.errors import UndefinedError
from bnnbench.distributions.base import JOINT, JOINT_BATCH, Predictive
from bnnbench.metrics.metric import Metric


def _joint_terms(predictive: Predictive, y: np.ndarray) -> np.ndarray:
    """Share a pair's log-likelihood between its rows, by the chain rule in both orders."""
    if not predictive.known.keys() >= set(JOINT):
        raise UndefinedError("The run did not predict its rows jointly.")
    own, other, pair = (predictive.known[name] for name in JOINT)
    return (own + pair - other) / JOINT_BATCH


def _by_its_experiment(predictive: Any, y: Any) -> NoReturn:
    raise UndefinedError("Only a whole experiment has this score.")


_OF_AN_EXPERIMENT = Metric(_by_its_experiment, "lower", has_terms=False)
METRICS = {
    "joint_log_likelihood": Metric(_joint_terms, "higher", is_signed=True),
    **dict.fromkeys(("regret", "joint_kl", "marginal_kl"), _OF_AN_EXPERIMENT),
}
