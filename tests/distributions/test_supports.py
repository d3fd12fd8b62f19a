"""Distributions on a support, through a transform and in bins, against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy import integrate, stats

from bnnbench import Draws, Histogram, Mixture, Normal, Predictive, Quantiles, Samples, StudentT
from bnnbench.core.errors import UndefinedError, UserCodeError
from bnnbench.core.support import Support
from bnnbench.distributions.bounded import Bounded
from bnnbench.distributions.composite import blend
from bnnbench.distributions.storage import from_stored, join
from bnnbench.distributions.warped import Warped
from bnnbench.distributions.warps import Warp
from bnnbench.metrics import intervals
from bnnbench.metrics.regression import METRICS
from bnnbench.targets.numbers import Numbers

COUNT, UNIT, LOG = Support(0, step=1), Support(0, 1), Warp(True, 0, 0, 1e9)
LEVELS = np.array([0.01, 0.3, 0.5, 0.9, 0.999])


class Logistic(Predictive):
    """A user's kind, with only a distribution function and a density."""

    mean, sd = np.array([0.4]), np.array([stats.logistic.std()])

    def cdf(self, y):
        return stats.logistic.cdf(y, self.mean)

    def log_density(self, y):
        return stats.logistic.logpdf(y, self.mean)


KINDS = {
    "normal": (Normal([0.4], 1.3), stats.norm(0.4, 1.3)),
    "narrow": (Normal([0.6], 0.2), stats.norm(0.6, 0.2)),
    "student": (StudentT([0.4], 0.7, 6), stats.t(6, 0.4, 0.7)),
    "draws": (Draws(np.full((400, 1), 2.4), 0, 1.0), stats.norm(2.4)),
    "quantiles": (Quantiles([0.2, 0.7], stats.norm.ppf([[0.2], [0.7]], 1)), stats.norm(1)),
    "histogram": (
        Histogram([-1, 0.2, 3], [[1], [2]]),
        stats.rv_histogram(([1, 2], [-1, 0.2, 3]), density=False),
    ),
    "user's": (Logistic(), stats.logistic(0.4)),
}


def crps_by_integral(cdf, y, low, high):
    below = integrate.quad(lambda v: cdf(v) ** 2, low, y, limit=200)[0]
    return below + integrate.quad(lambda v: (1 - cdf(v)) ** 2, y, high, limit=200)[0]


@pytest.mark.parametrize("kind", KINDS)
def test_what_lies_beyond_a_bound_goes_to_it(kind):
    inner, theirs = KINDS[kind]
    ours, masses = Bounded(inner, UNIT), [theirs.cdf(0), theirs.sf(1)]
    assert_allclose([ours.mass(y)[0] for y in (0, 1, 0.5, -1)], [*masses, 0, 0])
    expected = np.log([*masses, theirs.pdf(0.5), masses[0]])
    assert_allclose([ours.log_density(y)[0] for y in (0, 1, 0.5, -1)], expected)
    assert_allclose([ours.cdf(y)[0] for y in (-1e-9, 0, 0.5, 1)], [0, *theirs.cdf([0, 0.5]), 1])
    assert_allclose(ours.quantile(LEVELS)[:, 0], theirs.ppf(LEVELS).clip(0, 1), atol=1e-5)
    mean = integrate.quad(theirs.sf, 0, 1)[0]
    square = integrate.quad(lambda v: 2 * v * theirs.sf(v), 0, 1)[0]
    assert_allclose([ours.mean[0], ours.sd[0]], [mean, (square - mean**2) ** 0.5], atol=2e-3)
    assert ours.crps(np.array([0.3])) == pytest.approx(
        crps_by_integral(theirs.cdf, 0.3, 0, 1), abs=2e-3
    )


@pytest.mark.parametrize("kind", KINDS)
def test_counts_are_rounded(kind):
    (inner, theirs), counts = KINDS[kind], np.arange(60)
    ours, up_to = Bounded(inner, COUNT), theirs.cdf(counts + 0.5)
    masses = np.diff(up_to, prepend=0)
    assert_allclose([np.exp(ours.log_density(y)[0]) for y in (0, 1, 2)], masses[:3], atol=1e-12)
    assert ours.cdf(1.9) == pytest.approx(up_to[1]) and ours.mass(1.9) == 0
    assert_equal(ours.quantile(LEVELS)[:, 0], np.searchsorted(up_to, LEVELS))
    mean = masses @ counts
    sd = (masses @ (counts - mean) ** 2) ** 0.5
    assert_allclose([ours.mean[0], ours.sd[0]], [mean, sd], atol=0.012)
    assert ours.crps(np.ones(1)) == pytest.approx(((up_to - (counts >= 1)) ** 2).sum(), abs=0.012)


def test_a_spike_earns_nothing():
    spike, modest = (Bounded(Normal([0.0], sd), Support(0)) for sd in (1e-9, 1))
    assert spike.log_density(0) == modest.log_density(0) == pytest.approx(np.log(0.5))
    assert Bounded(Normal([3.0], 1e-9), COUNT).log_density(3) == 0


def test_a_bound_that_is_far_away_changes_nothing():
    inner = Draws(np.random.default_rng(0).normal(50, 1, (5, 3)), 0.1, 2.0)
    assert_allclose(*([*each.moments().values()] for each in (Bounded(inner, Support(0)), inner)))


def test_a_count_far_in_a_tail_has_a_finite_score_that_keeps_falling():
    scores = [Bounded(Normal([3.0], 1), COUNT).log_density(y)[0] for y in (8, 11, 14, 500)]
    assert np.isfinite(scores).all() and (np.diff(scores) < 0).all()


def test_samples_on_a_support_still_have_no_density():
    ours = Bounded(Samples([[-1.0], [0.2], [0.4], [1.0]]), UNIT)
    assert (ours.mass(0), ours.mass(1), ours.mean) == (0.25, 0.25, pytest.approx(0.4))
    with pytest.raises(UndefinedError):
        ours.log_density(0.2)


def test_a_kind_with_only_a_density_keeps_it():
    class Bare(Predictive):
        mean, sd, log_density = Logistic.mean, Logistic.sd, Logistic.log_density

    target = Numbers(mean=10, sd=2, support=Support(0))
    ours = target.constrained(target.decode(Bare()))
    assert ours.log_density(9) == pytest.approx(stats.logistic.logpdf(9, 10.8, 2))
    assert ours.quantile(1e-9) == 0


@pytest.mark.parametrize("inner", [Normal([0.3], 1.5), Draws(np.full((400, 1), 0.3), 0, 2.25)])
def test_a_gaussian_of_the_logarithm_is_a_lognormal_in_any_units(inner):
    ours, theirs = Warped(inner, LOG).rescaled(5, 2), stats.lognorm(1.5, 5, 2 * np.exp(0.3))
    assert_allclose([ours.mean[0], ours.sd[0]], [theirs.mean(), theirs.std()], rtol=1e-3)
    assert_allclose([ours.log_density(9)[0], ours.cdf(9)[0]], [theirs.logpdf(9), theirs.cdf(9)])
    assert_allclose(
        ours.quantile(LEVELS)[:, 0], theirs.ppf(LEVELS), rtol=1e-4
    )  # in single precision
    assert ours.crps(np.array([9.0])) == pytest.approx(
        crps_by_integral(theirs.cdf, 9, 5, 5e3), rel=1e-3
    )


@pytest.mark.parametrize("name", ["log", "asinh"])
def test_a_transform_has_its_jacobian_and_a_mean_even_for_a_student_t(name):
    warp = Warp.named(name, np.array([0, 0.5, 2, 9]))
    ours, y = Warped(StudentT([1.0], 1, 4), warp), np.array([0, 0.1, 3, 18, 400])
    assert_allclose(warp.outward(warp.inward(y)), y, atol=1e-12)
    for value in y[1:]:
        slope = (ours.cdf(value * 1.00001) - ours.cdf(value * 0.99999)) / (2e-5 * value)
        assert np.exp(ours.log_density(value)) == pytest.approx(slope, rel=1e-4)
    assert ours.mean == pytest.approx(ours.sample(400_000).mean(), rel=0.01)


def test_a_histogram_is_scipys():
    edges, heights = np.array([-1, 0.2, 1, 3]), np.array([1, 0, 2.0])
    ours, theirs = (
        Histogram(edges, heights[:, None]),
        stats.rv_histogram((heights, edges), density=False),
    )
    assert_allclose([ours.mean[0], ours.sd[0]], [theirs.mean(), theirs.std()])
    assert_allclose(ours.quantile(LEVELS)[:, 0], theirs.ppf(LEVELS))
    for y in np.array([[-2], [0], [2.5], [4]]):
        assert ours.cdf(y) == pytest.approx(theirs.cdf(y))
        assert np.exp(ours.log_density(y)) == pytest.approx(theirs.pdf(y))
        assert ours.crps(y) == pytest.approx(crps_by_integral(theirs.cdf, y[0], -3, 5))
    with pytest.raises(UserCodeError, match=r"must be \(bins, rows\)"):
        Histogram(edges, heights[None])


def test_the_crps_of_a_very_uneven_mixture_is_that_of_its_closed_form():
    parts, y = ([[0.0], [40.0]], [[0.01], [5.0]], [0.98, 0.02]), np.array([0.5])
    exact = Mixture(*parts).crps(y)
    assert Mixture(*(np.tile(np.c_[each], (20, 1)) for each in parts)).crps(y) == pytest.approx(
        exact, rel=2e-3
    )
    assert Mixture(*parts, df=1e7).crps(y) == pytest.approx(exact, rel=2e-3)


def test_a_blend_of_other_kinds_is_stored_and_scored_as_it_is_served():
    random = np.random.default_rng(0)
    centres, y = random.normal(size=70), random.poisson(2, 70).astype(float)
    parts = [Warped(Normal(centres, 0.8), LOG), Histogram([-1, 0.5, 4], np.ones((2, 70)))]
    inner = blend(parts, np.array([0.7, 0.3]))
    assert_allclose([inner.cdf(row) for row in inner.quantile(LEVELS)], LEVELS[:, None] + 0 * y)
    served = Bounded(inner, COUNT)
    stored = from_stored(join([served.stored(y, len(y))]))
    for name in (
        "mixture_log_likelihood",
        "mixture_coverage_90",
        "mixture_calibration_error",
        "rmse",
    ):
        assert_allclose(*(METRICS[name].function(each, y) for each in (stored, served)))
    assert stored.crps(y).mean() == pytest.approx(served.crps(y).mean(), rel=0.005)


def test_a_right_model_of_counts_is_calibrated_and_its_coverage_is_that_of_its_intervals():
    served = Bounded(Normal(np.zeros(5000), 1), COUNT)
    (y,), (lower, upper) = served.sample(1), served.quantile([0.05, 0.95])
    assert_allclose(intervals.coverage(served, y), intervals.CALIBRATION_LEVELS, atol=0.015)
    assert_equal(METRICS["mixture_coverage_90"].function(served, y), (lower <= y) & (y <= upper))
