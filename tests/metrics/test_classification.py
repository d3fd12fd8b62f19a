import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from bnnbench.distributions.probabilities import Probabilities
from bnnbench.metrics import classification
from bnnbench.targets.classes import Classes
from bnnbench.targets.scoring import score, score_run

RANDOM = np.random.default_rng(0)
MEMBERS = special.log_softmax(3 * RANDOM.normal(size=(5, 400, 4)), axis=2)


def test_entropy_and_mutual_information_match_scipy():
    beliefs, probabilities = Probabilities(MEMBERS, logs=True), np.exp(MEMBERS)
    average = probabilities.mean(axis=0)
    assert_allclose(beliefs.entropy, stats.entropy(average, axis=1))
    divergences = special.rel_entr(probabilities, average).sum(axis=2)
    assert_allclose(beliefs.mutual_information, divergences.mean(axis=0))


def test_scores_of_four_known_predictions():
    beliefs = Probabilities([[0.95, 0.05], [0.95, 0.05], [0.3, 0.7], [0.45, 0.55]])
    assert score(beliefs, np.array([0, 1, 1, 0]), classification.METRICS) == pytest.approx(
        {
            "accuracy": 0.5,
            "nll": -np.log([0.95, 0.05, 0.7, 0.45]).mean(),
            "ece": 0.5 * 0.45 + 0.25 * 0.3 + 0.25 * 0.55,
            "brier": 2 * np.mean(np.square([0.05, 0.95, 0.3, 0.55])),
            "roc_auc": 2.5 / 4,
            "average_precision": (1 + 2 / 4) / 2,
            "set_coverage_90": 0.75,
            "set_size_90": 1.5,
            "rows": 4,
            "high_confidence": 0.5,
            "entropy_mean": stats.entropy(beliefs.mean, axis=1).mean(),
        }
    )
    assert score(beliefs, None, classification.METRICS)["high_confidence"] == 0.5


def detection(inside, outside):
    stored = [Probabilities(logs, logs=True).moments() for logs in (inside, outside)]
    sets = {"in_domain": stored[0] | {"y": np.zeros(400, int)}, "other": stored[1]}
    scores = score_run(Classes("class"), sets, {}, {})["other"]
    assert scores["rows"] == 400 and "accuracy" not in scores
    return {name: value for name, value in scores.items() if "auroc" in name}


def test_detection_is_the_mann_whitney_statistic():
    flatter = special.log_softmax(MEMBERS / 2, axis=2)
    inside, outside = (Probabilities(logs, logs=True) for logs in (MEMBERS, flatter))
    found = detection(MEMBERS, flatter)
    for measure in ("entropy", "mutual_information"):
        wins = stats.mannwhitneyu(getattr(outside, measure), getattr(inside, measure)).statistic
        assert found[f"auroc_{measure}"] == pytest.approx(wins / 400**2)
    assert detection(MEMBERS[:1], MEMBERS[:1]) == {"auroc_entropy": 0.5}
