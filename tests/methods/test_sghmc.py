import math

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats

from bnnbench.core.specs import Evaluation
from bnnbench.methods.sghmc import kept_steps, langevin_step
from tests.helpers import linear_data, make_spec
from tests.methods.contract import fit, predict
from tests.methods.exact import against_exact, peer


def spec_of(sigma, **params):
    return make_spec("linear", sigma, method="sghmc", evaluation=Evaluation(1000), **params)


@pytest.mark.parametrize(
    ("rows", "sigma", "params"),
    [(150, 0.5, {}), (3000, 0.02, {}), (10, 2.0, {"temperature": 9.0}), (60, 0.5, {"friction": 1})],
)
def test_its_sd_is_within_a_fifth_of_the_exact_linear_posteriors(rows, sigma, params):
    train = linear_data(rows, noise=sigma)
    runner = fit(spec_of(sigma, **params), train)
    errors, ratios = against_exact(runner, train, sigma * params.get("temperature", 1) ** 0.5)
    assert np.abs(errors).max() < 0.5
    assert_allclose(ratios, 1, atol=0.2)
    assert_allclose(predict(runner, train.x[:3])["noise_sd"], sigma)


def test_an_inferred_sigma_matches_quadrature():
    train, grid = linear_data(rows=25, inputs=2), np.linspace(0.1, 2, 200)
    prior = train.x @ train.x.T + 1
    logs = [stats.multivariate_normal.logpdf(train.y, cov=prior + s**2 * np.eye(25)) for s in grid]
    weights = np.exp(logs - grid)
    mean, summary = np.average(grid, weights=weights), fit(spec_of(None), train).summary()
    assert summary["sigma"] == pytest.approx(mean, rel=0.05)
    sd = math.sqrt(np.average((grid - mean) ** 2, weights=weights))
    assert summary["sigma_sd"] == pytest.approx(sd, rel=0.25)


def test_sigma_reaches_the_noise_of_a_long_table():
    runner = fit(spec_of(None, chains=1, cycles=1), linear_data(rows=100_000, noise=0.15))
    assert runner.summary()["sigma"] == pytest.approx(0.15, rel=0.05)


def test_draws_come_from_late_in_the_cycles():
    assert kept_steps(3, 10, 2) == [19, 29]
    assert kept_steps(3, 10, 5) == [9, 17, 19, 27, 29]
    assert kept_steps(2, 4, 100) == [2, 3, 6, 7]


@pytest.mark.parametrize("friction", [0.1, 1.0])
def test_steps_are_those_of_posteriors(friction):
    samplers, root = peer("posteriors").sgmcmc, 0.2

    def log_posterior(position, ahead):
        return -((position + ahead).cosh() * torch.arange(1, 4)).sum(), torch.zeros(0)

    start = torch.tensor([1.0, -2, 0.5], dtype=torch.float64)
    if friction == 1:
        sampler = samplers.sgld.build(log_posterior, lr=root**2)
    else:
        sampler = samplers.sghmc.build(log_posterior, root, alpha=friction / root, momenta=0.0)
    ours, theirs = {"positions": start.clone(), "momenta": 0 * start}, sampler.init(start)

    def drift():
        """Their SGHMC moves by a step's momentum only in the next step."""
        return 0 if friction == 1 else root * theirs.momenta

    for step in range(20):
        torch.manual_seed(step)
        theirs, _ = sampler.update(theirs, drift())
        torch.manual_seed(step)
        gradients = ours["positions"].sinh() * torch.arange(1, 4)
        langevin_step(ours, gradients, torch.randn_like(start), root, friction)
        assert_allclose(ours["positions"], theirs.params + drift(), atol=1e-6)
