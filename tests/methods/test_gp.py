import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from bnnbench.core.errors import DivergedError
from bnnbench.core.specs import (
    LayerPrior,
    Prior,
)
from bnnbench.core.splits import Split
from bnnbench.methods.gp_kernel import NetworkKernel
from bnnbench.methods.registry import runner_for
from bnnbench.models.networks import Network
from tests.helpers import (
    exact_linear_posterior,
    linear_data,
    make_spec,
)
from tests.methods import contract
from tests.methods.contract import fit, predict

PRIOR = Prior(LayerPrior(3, 0.5, True), LayerPrior(2, 0.2, True), LayerPrior(1.5, 0.1, True))
TRAIN = linear_data(rows=300)


def gp_spec(architecture="1x50", sigma=0.5, **fields):
    return make_spec(architecture, sigma, method="gp", **{"prior": PRIOR} | fields)


def fitted(spec, split=TRAIN):
    return fit(spec, split)


def kernel_of(spec, inputs=3):
    return NetworkKernel(Network.of(spec, inputs))


@pytest.mark.parametrize("activation", ["relu", "erf"])
@pytest.mark.parametrize(
    ("architecture", "prior", "networks"),
    [
        ("1x200000", PRIOR, 1),
        ("1x200000", None, 1),
        ("2x400", PRIOR, 60),
        ("3x300", PRIOR, 60),
        ("600-200", None, 60),
    ],
)
def test_the_kernel_is_the_covariance_of_wide_networks(activation, architecture, prior, networks):
    spec, random = (
        gp_spec(architecture, activation=activation, prior=prior),
        np.random.default_rng(0),
    )
    x = np.array([[0, 0], [1, 0.5], [1, 0.6], [-1, -0.5], [2, -1.5]])
    shapes = spec.architecture.layer_shapes(2)
    every = Network.of(spec, 2).prior_variances()
    *hidden, last = np.split(every, np.cumsum([n * m for n, m in shapes])[:-1])
    expected = np.zeros((5, 5))
    for _ in range(networks):
        h = x
        for variances, shape in zip(hidden, shapes, strict=False):
            layer = random.normal(0, np.sqrt(variances)).reshape(shape)
            z = h @ layer[:-1] + layer[-1]
            h = np.maximum(z, 0) if activation == "relu" else special.erf(z)
        expected += (h * last[:-1] @ h.T + last[-1]) / networks  # over the output's weights
    scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    tolerance = 0.015 if networks == 1 else 0.06
    kernel = kernel_of(spec, 2)
    assert_allclose(kernel.matrix(x, x) / scale, expected / scale, atol=tolerance)
    assert_allclose(kernel.diagonal(x), np.diag(kernel.matrix(x, x)))


def test_each_width_scales_the_layer_that_follows_it():
    """A ReLU halves the second moment, so k(x, x) has a simple recursion."""
    x = TRAIN.x[:4]
    expected = 1 + (x**2).sum(axis=1)
    for width in (5, 70, 3):
        expected = 1 + width * expected / 2
    assert_allclose(kernel_of(gp_spec("5-70-3", prior=None)).diagonal(x), expected)


def test_the_origin_has_no_variance_without_biases():
    spec = gp_spec("2x8", prior=Prior(*[LayerPrior(biases=0)] * 3))
    assert_allclose(kernel_of(spec).matrix(np.zeros((1, 3)), np.eye(4, 3)), 0, atol=1e-100)


def test_the_linear_kernel_gives_the_exact_linear_posterior():
    x = np.vstack([TRAIN.x[:4], linear_data(rows=4, seed=1).x])
    mean, precision = exact_linear_posterior(TRAIN, 0.5)
    design = np.column_stack([x, np.ones(8)])
    prediction = predict(fitted(gp_spec("linear", prior=None)), x)
    assert_allclose(prediction["mean"], design @ mean)
    variances = np.diag(design @ np.linalg.solve(precision, design.T))
    assert_allclose(prediction["epistemic_sd"] ** 2, variances)


def test_predictions_match_a_dense_solve_at_new_and_training_rows():
    spec, (x, y) = gp_spec("2x50"), TRAIN
    asked = np.vstack([x + 0.1, x])
    kernel = kernel_of(spec).matrix
    gain = np.linalg.solve(kernel(x, x) + 0.25 * np.eye(len(x)), kernel(x, asked)).T
    prediction = predict(fitted(spec), asked)
    assert_allclose(prediction["mean"], gain @ y, atol=1e-9)
    variances = np.diag(kernel(asked, asked) - gain @ kernel(x, asked))
    assert_allclose(prediction["epistemic_sd"] ** 2, variances, atol=1e-9)


def test_a_tiny_sigma_interpolates_even_repeated_rows():
    x = np.repeat(TRAIN.x, 2, axis=0)
    y, sigma = np.sin(x).sum(axis=1), 1e-7**0.5
    spec = gp_spec(sigma=sigma, prior=Prior(LayerPrior(200, 200, True), output=PRIOR.output))
    runner = fitted(spec, Split(x, y))
    at, beside = predict(runner, x), predict(runner, x + 1e-12)
    assert_allclose(at["mean"], y, atol=sigma)
    assert_allclose(at["epistemic_sd"], sigma / np.sqrt(2), rtol=0.01)
    assert_allclose(beside["epistemic_sd"], at["epistemic_sd"], rtol=0.01)


def test_an_inferred_sigma_maximises_the_marginal_likelihood():
    spec, (x, y) = gp_spec(sigma=None), TRAIN
    sigma, k = fitted(spec).summary()["sigma"], kernel_of(spec).matrix(x, x)
    below, at, above = (
        stats.multivariate_normal(cov=k + (factor * sigma) ** 2 * np.eye(len(x))).logpdf(y)
        for factor in (0.98, 1, 1.02)
    )
    assert at > max(below, above)
    assert sigma == pytest.approx(0.5, rel=0.1)


def test_rows_past_the_limit_are_subsampled_by_the_seed():
    spec = gp_spec(max_rows=40)
    arrays = fitted(spec).state()
    assert fitted(spec).summary()["rows_used"] == 40
    assert fitted(gp_spec(max_rows=1000)).summary()["rows_used"] == 300
    assert_allclose(arrays["x"], TRAIN.x[np.isin(TRAIN.y, arrays["y"])])
    contract.assert_follows_the_seed(spec, TRAIN)


def test_a_fit_restores_and_resumes_exactly():
    spec = gp_spec(sigma=None, max_rows=150)
    contract.assert_restores_exactly(spec, TRAIN)
    contract.assert_resumes_exactly(spec, TRAIN)


def test_memory_is_one_matrix_and_none_of_it_is_stored():
    split = linear_data(rows=1500)
    tracemalloc.start()
    runner = fitted(gp_spec(), split)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.25 * 8 * 1500**2
    assert sum(array.size for array in runner.state().values()) < 5 * 1500


def test_what_cannot_be_computed_is_refused():
    for activation in ("tanh", "gelu", "silu"):
        spec = gp_spec(activation=activation)
        assert activation in runner_for(spec).objection(spec)
    with pytest.raises(DivergedError, match="Raise σ"):
        fitted(gp_spec("linear", sigma=1e-12))


def test_the_method_loads_nothing_heavy():
    assert not contract.heavy_imports("import bnnbench.methods.gp")
