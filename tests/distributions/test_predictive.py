"""Predictive distributions against SciPy, and as run files hold them."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_equal
from scipy import stats

from bnnbench import Draws, Mixture, Normal, Probabilities, Samples, StudentT
from bnnbench.core.errors import UndefinedError, UserCodeError
from bnnbench.distributions.base import BLOCK_ROWS
from bnnbench.distributions.draws import StudentDraws
from bnnbench.distributions.storage import from_stored, join
from bnnbench.metrics.intervals import coverage

MEANS, SCALES = np.array([[0.0, 5], [3, -1], [1, 1]]), np.array([[1.0, 2], [0.5, 1], [2, 0.1]])
WEIGHTS, Y = np.array([0.2, 0.5, 0.3]), np.array([0.7, -2])


@pytest.mark.parametrize("df", [None, 5])
def test_a_mixture_is_scipys(df):
    ours = Mixture(MEANS, SCALES, 10 * WEIGHTS, df)
    parts = stats.norm(MEANS, SCALES) if df is None else stats.t(df, MEANS, SCALES)
    assert_allclose(ours.mean, WEIGHTS @ parts.mean())
    assert_allclose(ours.sd**2, WEIGHTS @ (parts.var() + MEANS**2) - ours.mean**2)
    assert_allclose(ours.log_density(Y), np.log(WEIGHTS @ parts.pdf(Y)))
    assert_allclose(ours.cdf(Y), WEIGHTS @ parts.cdf(Y))
    for p, quantile in zip((0.01, 0.6), ours.quantile([0.01, 0.6]), strict=True):
        assert_allclose(WEIGHTS @ parts.cdf(quantile), p)
    drawn = ours.sample(20_000, seed=1)
    assert_equal(drawn, ours.sample(20_000, seed=1))
    assert_allclose((drawn <= Y).mean(axis=0), WEIGHTS @ parts.cdf(Y), atol=0.01)


def test_single_distributions_take_lists_tensors_and_one_sd_for_all_rows():
    normal = Normal(torch.tensor([1.0, 2], requires_grad=True), 5, noise_sd=[3, 4])
    assert_allclose(normal.quantile(0.9), stats.norm([1, 2], 5).ppf(0.9))
    assert_allclose(normal.epistemic_sd, [4, 3])
    assert_allclose(StudentT([0, 0], 2, [4, 2]).sd, [stats.t(4, scale=2).std(), np.inf])


def test_samples_have_no_density_and_probabilities_no_quantiles():
    samples = Samples(np.arange(10.0).reshape(5, 2))
    assert_equal([samples.quantile(0.5), samples.cdf([4, 0])], [[4, 5], [0.6, 0]])
    assert set(samples.sample(100)[:, 1]) == {1, 3, 5, 7, 9}
    classes = Probabilities([[0.1, 0.9, 0]])
    assert classes.sample(5000).mean() == pytest.approx(0.9, abs=0.02)
    assert np.isfinite(classes.entropy).all()
    for missing in (lambda: samples.log_density(Y), lambda: classes.quantile(0.5)):
        with pytest.raises(UndefinedError):
            missing()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Normal(np.zeros((3, 1)), 1), r"shape \(rows,\), but has \(3, 1\)"),
        (lambda: Normal(np.zeros(3), np.ones((3, 1))), r"the SD has the shape \(3, 1\)"),
        (lambda: Normal([0, np.nan], 1), "1 of its 2 values are not, such as NaN"),
        (lambda: Normal([0], -2), "not negative.* such as -2"),
        (lambda: Normal([0], 1, noise_sd=2), "must not be larger"),
        (lambda: Mixture(MEANS, 1, [0, 0, 0]), "must not all be 0"),
        (lambda: StudentT([0], 1, 1), "df must be above 1"),
        (lambda: Samples([1, 2, 3]), "2 or more samples"),
        (lambda: Probabilities([[2, 3]]), "sum to 1"),
    ],
)
def test_what_is_no_distribution_is_refused(make, message):
    with pytest.raises(UserCodeError, match=message):
        make()


@pytest.mark.parametrize(
    "ours",
    [Mixture(MEANS, SCALES, WEIGHTS, 5), Draws(MEANS, SCALES, 0.3), Samples(MEANS), Normal(Y, 2)],
)
def test_a_stored_distribution_is_the_same_in_the_targets_units(ours):
    stored = from_stored(join([ours.rescaled(100, 10).stored(100 + 10 * Y, 2)]))
    assert_allclose([stored.mean, stored.sd], [100 + 10 * ours.mean, 10 * ours.sd])
    assert_allclose(stored.quantile(0.2), 100 + 10 * ours.quantile(0.2))


@pytest.mark.parametrize("noise", [0.05, 0.5])
def test_many_draws_are_merged_with_little_change_to_any_score(noise):
    """Skewed draws, which one Gaussian of their moments does not describe."""
    random = np.random.default_rng(0)
    means = random.gamma(2, size=(100, 2000)).astype(np.float32)
    y = random.gamma(2, size=2000) + noise * random.normal(size=2000)
    whole = Draws(means, 0.0, noise**2)
    points = join([whole.stored(y, len(y))]) | {"y": y}
    merged = from_stored(points)
    assert merged.means.shape == (8, 2000)
    assert_equal(merged.log_density(y), whole.log_density(y))
    alone = Mixture(merged.means, merged.scales, merged.weights)
    assert_allclose(alone.mean, whole.mean, atol=1e-5)
    assert_allclose(alone.sd**2, means.var(axis=0) + noise**2, rtol=1e-4)
    covered = (coverage(each, y) for each in (merged, whole))
    assert_allclose(*covered, atol=1e-3)
    assert_allclose(whole.cdf(merged.quantile(0.9)).mean(), 0.9, atol=0.01)
    assert merged.crps(y).mean() == pytest.approx(whole.crps(y).mean(), rel=0.003)


def test_student_draws_are_merged_likewise():
    random = np.random.default_rng(0)
    means, y = random.gamma(2, 0.3, size=(60, 300)), random.standard_t(4, 300)
    scales, df = random.uniform(0.9, 1.1, (60, 1)), random.uniform(3, 6, (60, 1))
    whole, parts = StudentDraws(means, scales, df), stats.t(df, means, scales)
    merged = from_stored(join([whole.stored(y, len(y))]) | {"y": y})
    assert merged.means.shape == (8, 300)
    assert_allclose(merged.log_density(y), np.log(parts.pdf(y).mean(axis=0)))
    assert_allclose(merged.cdf(y), parts.cdf(y).mean(axis=0))
    assert_allclose(parts.cdf(merged.quantile(0.99)).mean(axis=0), 0.99, atol=2e-3)
    assert merged.crps(y).mean() == pytest.approx(whole.crps(y).mean(), rel=0.003)


def test_many_rows_are_taken_in_blocks_with_the_same_results():
    copies = BLOCK_ROWS // 2 + 3
    few = Mixture(MEANS, SCALES, WEIGHTS)
    many = Mixture(np.tile(MEANS, copies), np.tile(SCALES, copies), WEIGHTS)
    assert_allclose(many.quantile(0.3), np.tile(few.quantile(0.3), copies))
    assert many.crps(np.tile(Y, copies)).mean() == pytest.approx(few.crps(Y).mean())
