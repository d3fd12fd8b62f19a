import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from bnnbench.metrics import classification
from bnnbench.metrics.classification import Beliefs

RANDOM = np.random.default_rng(0)
MEMBERS = special.log_softmax(3 * RANDOM.normal(size=(5, 400, 4)), axis=2)


def test_entropy_and_mutual_information_match_scipy():
    beliefs, probabilities = Beliefs.of(MEMBERS), np.exp(MEMBERS)
    average = probabilities.mean(axis=0)
    assert_allclose(beliefs.entropy, stats.entropy(average, axis=1))
    divergences = special.rel_entr(probabilities, average).sum(axis=2)
    assert_allclose(beliefs.mutual_information, divergences.mean(axis=0))


def test_scores_of_four_known_predictions():
    beliefs = Beliefs.of(np.log([[[0.95, 0.05], [0.95, 0.05], [0.3, 0.7], [0.45, 0.55]]]))
    assert classification.score_labelled(beliefs, np.array([0, 1, 1, 0])) == pytest.approx(
        {
            "accuracy": 0.5,
            "nll": -np.log([0.95, 0.05, 0.7, 0.45]).mean(),
            "ece": 0.5 * 0.45 + 0.25 * 0.3 + 0.25 * 0.55,
        }
    )
    assert classification.score_confidence(beliefs)["high_confidence"] == 0.5


def test_detection_is_the_mann_whitney_statistic():
    inside, outside = Beliefs.of(MEMBERS), Beliefs.of(special.log_softmax(MEMBERS / 2, axis=2))
    found = classification.score_detection(inside, outside)
    for measure in ("entropy", "mutual_information"):
        wins = stats.mannwhitneyu(getattr(outside, measure), getattr(inside, measure)).statistic
        assert found[f"auroc_{measure}"] == pytest.approx(wins / 400**2)
    single = Beliefs.of(MEMBERS[:1])
    assert classification.score_detection(single, single) == {"auroc_entropy": 0.5}
