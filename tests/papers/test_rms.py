import numpy as np
import pytest
from numpy.testing import assert_allclose

from bnnbench.papers.pearce2020 import rms

PRIOR = rms.Moments(np.array([0.5, -1.0]), np.array([[2.0, 0.0], [0.0, 1.0]]))
LIKELIHOOD = rms.DataFactor(np.array([2.0, 1.0]), np.array([[2.0, 1.2], [1.2, 1.5]]))
COUNT = 200_000


def assert_drawn_from(samples, gaussian):
    assert_allclose(samples.mean(axis=0), gaussian.mean, atol=0.01)
    assert_allclose(np.cov(samples.T), gaussian.covariance, rtol=0.02, atol=0.002)


def correlation(gaussian):
    return gaussian.covariance[0, 1] / np.sqrt(np.prod(np.diag(gaussian.covariance)))


def test_the_posterior_has_the_moments_of_prior_times_likelihood():
    grid = np.stack(np.meshgrid(*[np.linspace(-8, 8, 201)] * 2), axis=-1).reshape(-1, 2)
    factors = [(PRIOR.mean, np.linalg.inv(PRIOR.covariance)), LIKELIHOOD]
    density = np.exp(-0.5 * sum(((grid - m) @ p * (grid - m)).sum(axis=1) for m, p in factors))
    mean, covariance = rms.posterior(PRIOR, LIKELIHOOD)
    assert_allclose(mean, np.average(grid, axis=0, weights=density))
    assert_allclose(covariance, np.cov(grid.T, aweights=density, ddof=0))


def test_exact_anchors_give_posterior_samples():
    anchors, posterior = rms.exact_anchors(PRIOR, LIKELIHOOD), rms.posterior(PRIOR, LIKELIHOOD)
    drawn, solved = rms.sample(PRIOR, LIKELIHOOD, anchors, COUNT, seed=0)
    assert_drawn_from(drawn, anchors)
    assert_drawn_from(solved, posterior)
    assert_allclose(rms.estimates(PRIOR, LIKELIHOOD, anchors).covariance, posterior.covariance)


def test_anchors_from_the_prior_keep_the_mean_but_narrow_and_correlate():
    posterior, practical = rms.posterior(PRIOR, LIKELIHOOD), rms.estimates(PRIOR, LIKELIHOOD, PRIOR)
    assert_drawn_from(rms.sample(PRIOR, LIKELIHOOD, PRIOR, COUNT, seed=0)[1], practical)
    assert_allclose(practical.mean, posterior.mean)
    assert (np.diag(practical.covariance) < np.diag(posterior.covariance)).all()
    assert abs(correlation(practical)) > abs(correlation(posterior))


def test_estimates_follow_anchors_that_are_off_centre():
    anchors = rms.Moments(np.array([3.0, 2.0]), np.array([[1.0, 0.5], [0.5, 1.0]]))
    solved = rms.sample(PRIOR, LIKELIHOOD, anchors, COUNT, seed=0)[1]
    assert_drawn_from(solved, rms.estimates(PRIOR, LIKELIHOOD, anchors))


@pytest.mark.parametrize(
    ("precision", "exact"),
    [
        pytest.param(np.diag([3.0, 0.0]), np.s_[1:, 1:], id="a parameter the data do not touch"),
        pytest.param(1e8 * np.ones((2, 2)), np.s_[:, :], id="perfect correlation"),
    ],
)
def test_anchors_from_the_prior_are_exact_for(precision, exact):
    likelihood = LIKELIHOOD._replace(precision=precision)
    expected = rms.posterior(PRIOR, likelihood).covariance[exact]
    solved = rms.sample(PRIOR, likelihood, PRIOR, COUNT, seed=0)[1]
    assert_allclose(rms.estimates(PRIOR, likelihood, PRIOR).covariance[exact], expected, rtol=1e-6)
    assert_allclose(np.cov(solved.T)[exact], expected, rtol=0.02)
