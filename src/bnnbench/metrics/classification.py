"""Scores of an ensemble whose members' probabilities are averaged."""

from typing import NamedTuple, Self

import numpy as np

from bnnbench.metrics.ranking import auroc

HIGH_CONFIDENCE = 0.9
CALIBRATION_BINS = 15


def _entropy(log_probabilities: np.ndarray) -> np.ndarray:
    return -(np.exp(log_probabilities) * log_probabilities).sum(axis=-1)


class Beliefs(NamedTuple):
    log_probabilities: np.ndarray  # (rows, classes)
    entropy: np.ndarray
    mutual_information: np.ndarray  # the part of the entropy that is the members' disagreement
    members: int

    @classmethod
    def of(cls, members: np.ndarray) -> Self:
        """From log-probabilities by member, row and class."""
        members = members.astype(np.float64)
        averaged = np.logaddexp.reduce(members, axis=0) - np.log(len(members))
        entropy = _entropy(averaged)
        disagreement = np.maximum(entropy - _entropy(members).mean(axis=0), 0)
        return cls(averaged, entropy, disagreement, len(members))

    @property
    def confidence(self) -> np.ndarray:
        return np.exp(self.log_probabilities.max(axis=1))


def expected_calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    """|accuracy − confidence| in equally wide bins of confidence, weighted by their rows."""
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, is_right - confidence)).sum() / len(bins))


def score_labelled(beliefs: Beliefs, labels: np.ndarray) -> dict[str, float]:
    is_right = beliefs.log_probabilities.argmax(axis=1) == labels
    return {
        "accuracy": float(is_right.mean()),
        "nll": float(-beliefs.log_probabilities[np.arange(len(labels)), labels].mean()),
        "ece": expected_calibration_error(beliefs.confidence, is_right),
    }


def score_confidence(beliefs: Beliefs) -> dict[str, float]:
    return {
        "rows": len(beliefs.entropy),
        "high_confidence": float(np.mean(beliefs.confidence >= HIGH_CONFIDENCE)),
        "entropy_mean": float(beliefs.entropy.mean()),
    }


def score_detection(inside: Beliefs, outside: Beliefs) -> dict[str, float]:
    """One network has no mutual information."""
    measures = ["entropy", "mutual_information"][: min(inside.members, 2)]
    return {f"auroc_{m}": auroc(getattr(inside, m), getattr(outside, m)) for m in measures}
