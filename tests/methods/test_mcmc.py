import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_equal
from scipy import stats

from bnnbench.core.context import Context
from bnnbench.core.specs import Evaluation, Sampling
from bnnbench.methods.mixing import mixing
from bnnbench.models.likelihoods import Gaussian
from bnnbench.models.posterior import Posterior
from tests.helpers import exact_linear_posterior, linear_data, make_spec
from tests.methods import contract
from tests.methods.contract import fit, predict

TRAIN = linear_data(rows=12, inputs=2)
LONG = {"nuts": Sampling(2, 150, 500), "metropolis": Sampling(2, 500, 600, thinning=10)}
SHORT = Sampling(2, 6, 4, thinning=2, max_tree_depth=3)
each_method = pytest.mark.parametrize("method", ["nuts", "metropolis"])


def fitted(spec):
    return fit(spec, TRAIN)


@each_method
@pytest.mark.parametrize("sigma", [0.02, 2.0])
def test_draws_follow_the_exact_linear_posterior(method, sigma):
    runner = fitted(make_spec("linear", sigma, method=method, sampling=LONG[method]))
    mean, precision = exact_linear_posterior(TRAIN, sigma)
    white = (np.concatenate(runner.state()["weights"]) - mean) @ np.linalg.cholesky(precision)
    assert_allclose(white.mean(axis=0), 0, atol=0.15)
    assert_allclose(np.cov(white.T), np.eye(3), atol=0.2)
    summary = runner.summary()
    assert (summary["sigma"], summary["sigma_sd"], summary["divergences"]) == (sigma, 0, 0)
    assert summary["r_hat"] < 1.03
    assert summary["effective_sample_size"] > 200


@each_method
def test_sigma_and_predictions_match_quadrature(method):
    (x, y), grid = TRAIN, np.linspace(0.05, 3, 300)
    design = np.column_stack([x, np.ones(len(y))])
    evidence = [
        stats.multivariate_normal(cov=design @ design.T + s**2 * np.eye(len(y))).pdf(y)
        for s in grid
    ]
    density = evidence * stats.gamma(1).pdf(grid)
    mean, square = (np.average(grid**power, weights=density) for power in (1, 2))
    means = [design @ exact_linear_posterior(TRAIN, s)[0] for s in grid]
    runner = fitted(
        make_spec("linear", method=method, sampling=LONG[method], evaluation=Evaluation(draws=1000))
    )
    prediction = predict(runner, x)
    assert runner.summary()["sigma"] == pytest.approx(mean, rel=0.04)
    assert runner.summary()["sigma_sd"] == pytest.approx(np.sqrt(square - mean**2), rel=0.2)
    assert_allclose(prediction["noise_sd"], np.sqrt(square), rtol=0.05)
    assert_allclose(prediction["mean"], np.average(means, axis=0, weights=density), atol=0.05)


def test_mixing_is_judged_on_predictions_and_sigma_but_not_weights():
    spec, random = make_spec("1x1", activation="tanh"), np.random.default_rng(0)
    weights, sigmas = random.normal(1, 0.1, (2, 200, 5)), random.normal(1, 0.1, (2, 200))

    def r_hat(sigmas):
        outputs = Posterior(*TRAIN, spec, Gaussian()).monitored(weights, 512, Context())
        return mixing(np.dstack([outputs, sigmas]))["r_hat"]

    weights[1, :, :4] *= -1  # the same function, since tanh is odd
    assert r_hat(sigmas) < 1.05
    assert r_hat(sigmas + np.eye(2, 1)) > 1.8  # about the most that the ranks of two chains allow
    weights[1, :, 4] += 2
    assert r_hat(sigmas) > 1.8


@each_method
@pytest.mark.parametrize("sigma", [None, 0.5])
def test_a_state_has_draws_of_sigma_only_if_it_is_inferred(method, sigma):
    state = fitted(make_spec("1x3", sigma, method=method, sampling=SHORT)).state()
    drawn = {name: values.shape[:2] for name, values in state.items() if values.ndim}
    assert drawn == dict.fromkeys(["weights"] if sigma else ["weights", "sigma"], (2, 4))


def test_divergences_are_counted():
    """Two transitions of warm-up leave a step size far too large."""
    runner = fitted(make_spec("1x4", 0.01, method="nuts", sampling=Sampling(2, 2, 10)))
    assert runner.summary()["divergences"] > 10


@each_method
def test_a_fit_follows_its_seed_and_restores(method):
    spec, before = make_spec("2x3", method=method, sampling=SHORT), torch.get_rng_state()
    contract.assert_follows_the_seed(spec, TRAIN)
    contract.assert_restores_exactly(spec, TRAIN)
    assert_equal(torch.get_rng_state().numpy(), before.numpy())


@each_method
def test_a_fit_reports_within_chains_and_resumes_after_finished_ones(method):
    spec = make_spec("1x3", method=method, sampling=Sampling(2, 2, 4, max_tree_depth=2))
    assert contract.assert_resumes_exactly(spec, TRAIN) == [12] * 5 + [6] * 6 + [0]


def test_predicting_loads_nothing_heavy():
    code = """
import numpy as np
from tests.helpers import make_spec
from tests.methods.contract import predict, restore
state = {"weights": np.ones((2, 4, 3)), "sigma": np.ones((2, 4))}
predict(restore(make_spec("linear", method="nuts"), state, 2), np.ones((5, 2)))
"""
    assert not contract.heavy_imports(code)
