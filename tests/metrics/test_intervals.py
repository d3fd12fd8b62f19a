import numpy as np
import pytest
from scipy import stats

from bnnbench import Normal, StudentT
from bnnbench.targets.numbers import Numbers
from bnnbench.targets.scoring import metrics_for, score

METRICS = metrics_for(Numbers(), {})


def deciles(scores):
    return [scores[f"coverage_90_decile_{n}"] for n in range(1, 11)]


@pytest.mark.parametrize(
    ("prefix", "percent", "scored"),
    [
        ("", 50, stats.norm(1, 2 * 2**0.5)),
        ("", 95, stats.norm(1, 2 * 2**0.5)),
        ("mixture_", 90, stats.t(4, 1, 2)),
    ],
)
def test_the_interval_score_is_the_scaled_pinball_loss_of_its_two_ends(prefix, percent, scored):
    y, alpha = np.linspace(-12, 9, 40), 1 - percent / 100
    lower, upper = scored.interval(1 - alpha)
    ends = ((lower, alpha / 2), (upper, 1 - alpha / 2))
    pinball = sum(np.mean((y - end) * (p - (y < end))) for end, p in ends)
    scores = score(StudentT(np.ones(40), 2, 4), y, METRICS)
    assert scores[f"{prefix}interval_width_{percent}"] == pytest.approx(upper - lower)
    assert scores[f"{prefix}interval_score_{percent}"] == pytest.approx(2 / alpha * pinball)


def test_deciles_show_an_sd_that_is_right_only_on_average():
    random = np.random.default_rng(0)
    sd = random.permutation(np.repeat(np.linspace(0.5, 2, 10), 3000))
    scores = score(Normal(0 * sd, sd), random.normal(size=len(sd)), METRICS)
    expected = 2 * stats.norm.cdf(stats.norm.ppf(0.95) * np.unique(sd)) - 1
    assert deciles(scores) == pytest.approx(expected, abs=0.025)


def test_a_constant_sd_has_no_trend_and_coverage_has_the_binomial_error():
    y = np.repeat([0.0, 9.0], [70, 30])
    scores = score(Normal(0 * y, 1), y, METRICS)
    assert deciles(scores) == pytest.approx([0.7] * 10)
    assert scores["coverage_90_se"] == pytest.approx(stats.binom(100, 0.7).std() / 100)
    assert "coverage_90_decile_1" not in score(Normal(y[:9], 1), y[:9], METRICS)


def test_the_terms_of_the_rmse_have_its_mean_and_its_sampling_error():
    y = np.random.default_rng(0).normal(0, 3, 20_000)
    terms = METRICS["rmse"].function(Normal(0 * y, 1), y)
    assert terms.mean() == pytest.approx(np.sqrt(np.mean(y**2)))
    assert terms.std() == pytest.approx(3 / 2**0.5, rel=0.03)
