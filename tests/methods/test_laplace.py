import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import optimize, stats

from benchmarks.peers import as_sequential
from bnnbench.core.errors import ConfigError
from bnnbench.core.specs import Evaluation, LabelledDataset, LayerPrior, Prior
from bnnbench.core.splits import Split
from bnnbench.methods.context import FitContext
from tests.helpers import linear_data, make_spec, on_gpu
from tests.methods.contract import fit, predict
from tests.methods.exact import against_exact, peer
from tests.models.modules import own

CURVATURES = ["full", "kronecker", "last-layer"]


def spec_of(architecture, sigma=None, **fields):
    return make_spec(architecture, sigma, method="laplace", **fields)


@pytest.mark.parametrize("curvature", CURVATURES)
def test_at_its_defaults_the_sd_is_within_two_percent_of_the_exact_one(curvature):
    train = linear_data()
    runner = fit(spec_of("linear", 0.5, curvature=curvature), train)
    errors, ratios = against_exact(runner, train, 0.5)
    assert np.abs(errors).max() < 0.1
    assert_allclose(ratios, 1, atol=0.02)


@pytest.mark.parametrize("curvature", CURVATURES)
@pytest.mark.parametrize(("rows", "temperature"), [(2, 1.0), (12, 0.1), (12, 9.0)])
def test_with_the_grids_prior_it_is_exact_even_with_fewer_rows_than_weights(
    curvature, rows, temperature
):
    params = {"curvature": curvature, "prior_precision": 1.0, "temperature": temperature}
    train = linear_data(rows)
    runner = fit(spec_of("linear", 0.5, steps=1500, rounds=1, **params), train)
    errors, ratios = against_exact(runner, train, 0.5 * temperature**0.5)
    assert_allclose(errors, 0, atol=0.02)
    assert_allclose(ratios, 1, atol=1e-4)
    assert_allclose(predict(runner, train.x)["noise_sd"], 0.5)


def test_its_rounds_find_the_exact_marginal_likelihoods_maximum():
    x, y = train = linear_data(rows=20, inputs=6, noise=1.0)

    def loss(logs):
        covariance = (x @ x.T + 1) / np.exp(logs[0]) + np.exp(2 * logs[1]) * np.eye(len(y))
        return -stats.multivariate_normal.logpdf(y, cov=covariance)

    summary = fit(spec_of("linear"), train).summary()
    expected = np.exp(optimize.minimize(loss, [0, 0]).x)
    assert_allclose([summary["chosen_prior_precision"], summary["sigma"]], expected, rtol=0.04)


def test_a_last_layers_sigma_does_not_collapse_where_the_network_could_overfit():
    train = linear_data(rows=40, inputs=8, noise=1.0)
    assert fit(spec_of("1x30", curvature="last-layer"), train).summary()["sigma"] > 0.5


def test_auto_is_full_only_while_that_is_cheap():
    train, brief = linear_data(rows=1500), {"steps": 1, "rounds": 1}
    assert "values.1" not in fit(spec_of("1x20", **brief), train).state()
    assert "values.1" in fit(spec_of("2x64", **brief), train).state()
    with pytest.raises(ConfigError, match="Use kronecker or last-layer"):
        fit(spec_of("2x512", curvature="full", **brief), train)


def _theirs(runner, spec, train, curvature, likelihood):
    """laplace-torch at our mode, with our α and σ."""
    state, network = runner.state(), runner.method.network_for(spec, train.x.shape[1])
    model = as_sequential(network, state["weights"], torch.nn.Tanh(), biases=not spec.prior)
    found = peer("laplace").Laplace(
        model.double(),
        likelihood,
        "last_layer" if curvature == "last-layer" else "all",
        "full" if curvature == "full" else "kron",
        sigma_noise=float(state.get("sigma", 1)),
        prior_precision=float(state["chosen_prior_precision"]),
    )
    y = torch.tensor(train.y if likelihood == "classification" else train.y[:, None])
    data = torch.utils.data.TensorDataset(torch.tensor(train.x), y)
    found.fit(torch.utils.data.DataLoader(data, batch_size=len(y)))
    return found


def _small(curvature, architecture, **fields):
    """Their Kronecker curvature leaves out how biases go with weights, so there it has none."""
    prior = None if curvature == "full" else Prior(*[LayerPrior(biases=0)] * 3)
    budget = {"steps": 100, "rounds": 2, "activation": "tanh"}
    return spec_of(architecture, curvature=curvature, prior=prior, **budget | fields)


@pytest.mark.parametrize("curvature", CURVATURES)
@pytest.mark.parametrize("device", ["cpu", on_gpu()])
def test_a_regression_is_laplace_torchs(curvature, device):
    train, spec = linear_data(rows=60), _small(curvature, "5-4")
    runner = fit(spec, train, device=device)
    theirs, found = _theirs(runner, spec, train, curvature, "regression"), predict(runner, -train.x)
    means, variances = theirs(torch.tensor(-train.x))
    assert_allclose(found["mean"], means.ravel(), atol=1e-5)
    assert_allclose(found["epistemic_sd"] ** 2, variances.ravel(), rtol=2e-3)
    if curvature != "last-layer":  # whose α and σ are the whole network's
        logs = torch.cat([theirs.prior_precision, theirs.sigma_noise[None]]).log().requires_grad_()
        theirs.log_marginal_likelihood(logs[:1].exp(), logs[1].exp()).backward()
        assert_allclose(logs.grad, 0, atol=0.02)


@pytest.mark.parametrize("curvature", CURVATURES)
def test_a_classifiers_logits_have_laplace_torchs_covariance(curvature):
    random, many = np.random.default_rng(0), Evaluation(draws=100)
    train = Split(random.normal(size=(12, 784)) / 10, np.arange(12) % 8)
    spec = _small(curvature, "1x2", dataset=LabelledDataset("fashion"), evaluation=many, steps=20)
    runner = fit(spec, train)
    theirs, x = _theirs(runner, spec, train, curvature, "classification"), train.x[:3] + 0.05
    expected = theirs._glm_predictive_distribution(torch.tensor(x))[1]
    model, covariance = runner.method.gaussian(runner.state(), FitContext(spec=spec, inputs=784))
    roots = covariance.offsets(model._jacobians(torch.tensor(x).float()).flatten(0, 1).numpy())
    roots = roots.unflatten(0, (3, 8))
    assert_allclose(roots @ roots.mT, expected, rtol=0.01, atol=1e-3 * float(expected.max()))
    logits = runner.predict_chunk(x, 0).members
    contrast = expected[:, 0, 0] + expected[:, 1, 1] - 2 * expected[:, 0, 1]
    assert_allclose((logits[..., 0] - logits[..., 1]).std(axis=0), contrast.sqrt(), rtol=0.25)


@pytest.mark.parametrize("network", ["attending", "recurrent"])
def test_a_classifier_of_sequences_predicts(network):
    train = Split(np.random.default_rng(0).normal(size=(8, 784)), np.arange(8))
    spec = spec_of(
        own("pooled", rest=network), dataset=LabelledDataset("fashion"), steps=2, rounds=1
    )
    logits = fit(spec, train).predict_chunk(train.x, 0).members
    assert np.isfinite(logits).all() and logits.std(axis=0).min() > 0


@pytest.mark.parametrize("curvature", CURVATURES)
@pytest.mark.parametrize("network", ["residual", "convolutional", "without_biases"])
def test_a_users_network_is_less_sure_far_from_its_rows(network, curvature):
    train = linear_data(rows=20)
    runner = fit(spec_of(own(network), 0.1, curvature=curvature, steps=10, rounds=1), train)
    near, far = (predict(runner, x)["epistemic_sd"] for x in (train.x, 9 * train.x[:, ::-1]))
    assert near.min() > 0 and np.median(near) < np.median(far)
