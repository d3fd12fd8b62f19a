"""Scores of class probabilities. An ensemble's are its members' average."""

import numpy as np

from bnnbench.distributions.probabilities import Probabilities
from bnnbench.metrics.metric import Metric, averaged

HIGH_CONFIDENCE = 0.9
CALIBRATION_BINS = 15
_SET_LEVEL = 0.9


def expected_calibration_error(predictive: Probabilities, y: np.ndarray) -> float:
    """|accuracy − confidence| in equally wide bins of confidence, weighted by their rows."""
    confidence, is_right = predictive.confidence, predictive.logs.argmax(axis=1) == y
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return np.abs(np.bincount(bins, is_right - confidence)).sum() / len(bins)


def _brier(predictive: Probabilities, y: np.ndarray) -> np.ndarray:
    return 1 - 2 * np.exp(predictive.log_density(y)) + (predictive.mean**2).sum(axis=1)


def _is_in_set(predictive: Probabilities, y: np.ndarray) -> np.ndarray:
    return predictive.sets(_SET_LEVEL)[np.arange(len(y)), y]


# These apply to any inputs, with or without labels.
CONFIDENCE_METRICS = {
    "rows": Metric(lambda p, y: len(p)),
    "high_confidence": Metric(lambda p, y: np.mean(p.confidence >= HIGH_CONFIDENCE)),
    "entropy_mean": Metric(lambda p, y: p.entropy.mean()),
}
METRICS = {
    "accuracy": averaged(lambda p, y: p.logs.argmax(axis=1) == y, "higher", is_share=True),
    "nll": averaged(lambda p, y: -p.log_density(y), "lower"),
    "ece": Metric(expected_calibration_error, "lower"),
    "brier": averaged(_brier, "lower"),
    "set_coverage_90": averaged(_is_in_set, is_share=True),
    "set_size_90": averaged(lambda p, y: p.sets(_SET_LEVEL).sum(axis=1)),
}
