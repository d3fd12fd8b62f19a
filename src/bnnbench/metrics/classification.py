"""Scores of class probabilities. An ensemble's are its members' average."""

from collections.abc import Callable

import numpy as np

from bnnbench.core.errors import UndefinedError
from bnnbench.distributions.probabilities import Probabilities
from bnnbench.metrics.metric import Metric

HIGH_CONFIDENCE = 0.9
CALIBRATION_BINS = 15
_SET_LEVEL = 0.9


def _expected_calibration_error(predictive: Probabilities, y: np.ndarray) -> float:
    """Return |accuracy − confidence| in equally wide bins of confidence, weighted by their rows."""
    confidence, is_right = predictive.confidence, predictive.logs.argmax(axis=1) == y
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return np.abs(np.bincount(bins, is_right - confidence)).sum() / len(bins)


def _brier(predictive: Probabilities, y: np.ndarray) -> np.ndarray:
    return 1 - 2 * np.exp(predictive.log_density(y)) + (predictive.mean**2).sum(axis=1)


def _is_in_set(predictive: Probabilities, y: np.ndarray) -> np.ndarray:
    return predictive.sets(_SET_LEVEL)[np.arange(len(y)), y]


def _one_against_the_rest(
    function: Callable[[np.ndarray, np.ndarray], float],
) -> Callable[[Probabilities, np.ndarray], float]:
    """Average a score of (negatives, positives) over the classes. Of two, the rarer is positive."""

    def score(predictive: Probabilities, y: np.ndarray) -> float:
        present, rows = np.unique(y, return_counts=True)
        if len(present) < 2:
            raise UndefinedError("These rows have only one class.")
        logs = predictive.logs
        chosen = present[[int(rows[1] <= rows[0])]] if len(present) == 2 else present
        return float(np.mean([function(logs[y != c, c], logs[y == c, c]) for c in chosen]))

    return score


def auroc(negatives: np.ndarray, positives: np.ndarray) -> float:
    """Return the chance that a positive outscores a negative, with a tie counting half."""
    ordered = np.sort(negatives)
    below = np.searchsorted(ordered, positives, side="left")
    not_above = np.searchsorted(ordered, positives, side="right")
    return float(np.mean(below + not_above) / (2 * len(negatives)))


def precisions(negatives: np.ndarray, positives: np.ndarray) -> np.ndarray:
    """Return the precision at each positive's score as the threshold, from the highest down."""
    ordered = np.sort(positives)
    wrong, right = (len(v) - np.searchsorted(v, ordered) for v in (np.sort(negatives), ordered))
    return (right / (right + wrong))[::-1]


def _of_any_inputs(function: Callable[[Probabilities], object]) -> Metric:
    return Metric(lambda p, y: function(p), has_terms=False, needs_targets=False)


METRICS = {
    "accuracy": Metric(lambda p, y: p.logs.argmax(axis=1) == y, "higher", is_share=True),
    "nll": Metric(lambda p, y: -p.log_density(y), "lower"),
    "ece": Metric(_expected_calibration_error, "lower", has_terms=False),
    "brier": Metric(_brier, "lower"),
    "roc_auc": Metric(_one_against_the_rest(auroc), "higher", has_terms=False),
    "average_precision": Metric(
        _one_against_the_rest(lambda *scores: precisions(*scores).mean()), "higher", has_terms=False
    ),
    "set_coverage_90": Metric(_is_in_set, is_share=True),
    "set_size_90": Metric(lambda p, y: p.sets(_SET_LEVEL).sum(axis=1)),
    "rows": _of_any_inputs(len),
    "high_confidence": _of_any_inputs(lambda p: np.mean(p.confidence >= HIGH_CONFIDENCE)),
    "entropy_mean": _of_any_inputs(lambda p: p.entropy.mean()),
}
