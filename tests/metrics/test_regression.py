import numpy as np
import pytest
from scipy import integrate, stats

from bnnbench import Mixture, Normal, Samples, StudentT
from bnnbench.metrics.regression import METRICS
from bnnbench.targets.numbers import Numbers
from bnnbench.targets.scoring import auroc, metrics_for, score, score_run

crps = METRICS["crps"].function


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


def score_split(points):
    return score_run(Numbers(), {"train": points}, {}, {})["train"]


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
    assert crps(Normal([0], 2), np.array([y])) == pytest.approx([below + above])


def test_auroc_is_the_mann_whitney_statistic_with_ties():
    random = np.random.default_rng(0)
    negatives, positives = random.integers(0, 9, 70), random.integers(2, 11, 50)
    statistic = stats.mannwhitneyu(positives, negatives).statistic
    assert auroc(negatives, positives) == pytest.approx(statistic / (70 * 50))


def scores_of(predictive, y):
    return score(predictive, y, metrics_for(Numbers(), {}))


@pytest.mark.parametrize("y", [-7.0, 0.4])
@pytest.mark.parametrize(("count", "df"), [(1, None), (3, None), (50, None), (1, 2.5), (3, 4.0)])
def test_the_crps_of_a_mixture_is_the_integral_that_defines_it(y, count, df):
    random = np.random.default_rng(count)
    means, scales = random.normal(0, 2, count), random.uniform(0.5, 2, count)
    weights = random.dirichlet(np.ones(count))
    parts = stats.norm(means, scales) if df is None else stats.t(df, means, scales)
    below = integrate.quad(lambda t: (weights @ parts.cdf(t)) ** 2, -np.inf, y)[0]
    above = integrate.quad(lambda t: (weights @ parts.sf(t)) ** 2, y, np.inf)[0]
    mixture = Mixture(means[:, None], scales[:, None], weights, df)
    assert mixture.crps(np.array([y])).mean() == pytest.approx(below + above, rel=1e-4)


def test_for_one_gaussian_the_mixture_scores_are_the_plain_ones():
    points = predictions(2000)
    scores = scores_of(Normal(points["mean"], 4), points["y"])
    prefixed = [name for name in scores if name.startswith("mixture_")]
    assert len(prefixed) == 19
    for name in prefixed:
        assert scores[name] == pytest.approx(scores[name.removeprefix("mixture_")])


def test_only_the_mixture_scores_see_heavy_tails():
    y = np.random.default_rng(0).standard_t(3, 50_000)
    scores = scores_of(StudentT(np.zeros(len(y)), 1, 3), y)
    assert scores["mixture_coverage_50"] == pytest.approx(0.5, abs=0.01)
    assert scores["coverage_50"] == pytest.approx(2 * stats.t(3).cdf(0.6745 * 3**0.5) - 1, abs=0.01)
    assert scores["mixture_log_likelihood"] == pytest.approx(stats.t(3).logpdf(y).mean())


def test_a_score_that_does_not_exist_is_missing():
    random = np.random.default_rng(0)
    y, draws = random.normal(size=3000), random.normal(size=(200, 3000))
    sampled, heavy = scores_of(Samples(draws), y), scores_of(StudentT(0 * y, 1, 2), y)
    assert not {"mixture_log_likelihood", "epistemic_sd_mean", "noise_sd_mean"} & set(sampled)
    assert sampled["mixture_crps"] == pytest.approx(crps(Normal(0 * y, 1), y).mean(), rel=0.003)
    assert not {"log_likelihood", "crps", "coverage_90", "predictive_sd_mean"} & set(heavy)
    assert {"rmse", "mixture_log_likelihood", "mixture_crps"} <= set(heavy)
    assert "mixture_crps" not in score_split(predictions(10))  # as format 1 stored them
