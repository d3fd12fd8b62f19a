import numpy as np
import pytest
from scipy import integrate, stats

from bnnbench.metrics.ranking import auroc
from bnnbench.metrics.regression import crps, score_split


def predictions(rows=100_000, true_sd=5.0):
    random = np.random.default_rng(0)
    mean = random.normal(size=rows)
    return {
        "y": mean + true_sd * random.normal(size=rows),
        "mean": mean,
        "epistemic_sd": np.full(rows, 3.0),
        "noise_sd": np.full(rows, 4.0),
        "log_density": np.full(rows, -1.5),
    }


def test_a_calibrated_forecast_gets_its_closed_form_scores():
    points = predictions()
    scores = score_split(points)
    expected = {
        "rmse": 5,
        "mae": 5 * np.sqrt(2 / np.pi),
        "crps": 5 / np.sqrt(np.pi),
        "coverage_50": 0.5,
        "coverage_90": 0.9,
        "coverage_95": 0.95,
        "predictive_sd_mean": 5,
        "epistemic_sd_mean": 3,
        "noise_sd_mean": 4,
        "mixture_log_likelihood": -1.5,
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected, rel=0.01)
    assert scores["calibration_error"] < 0.003
    density = stats.norm.logpdf(points["y"], points["mean"], 5).mean()
    assert scores["log_likelihood"] == pytest.approx(density)


def test_calibration_error_of_intervals_half_as_wide_as_they_should_be():
    levels = np.arange(1, 100) / 100
    covered = 2 * stats.norm.cdf(stats.norm.ppf(0.5 + levels / 2) / 2) - 1
    found = score_split(predictions(true_sd=10))["calibration_error"]
    assert found == pytest.approx(np.mean(levels - covered), abs=0.003)


@pytest.mark.parametrize("y", [-7.0, 0.0, 0.4])
def test_crps_is_the_integral_that_defines_it(y):
    below = integrate.quad(lambda t: stats.norm.cdf(t, scale=2) ** 2, -np.inf, y)[0]
    above = integrate.quad(lambda t: stats.norm.sf(t, scale=2) ** 2, y, np.inf)[0]
    assert crps(np.array(y / 2), np.array(2.0)) == pytest.approx(below + above)


def test_auroc_is_the_mann_whitney_statistic_with_ties():
    random = np.random.default_rng(0)
    negatives, positives = random.integers(0, 9, 70), random.integers(2, 11, 50)
    statistic = stats.mannwhitneyu(positives, negatives).statistic
    assert auroc(negatives, positives) == pytest.approx(statistic / (70 * 50))
