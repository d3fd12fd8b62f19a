from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bnnbench.core.errors import DivergedError
from bnnbench.core.specs import Evaluation, LabelledDataset, LayerPrior, Prior, Sampling
from bnnbench.core.splits import Split
from bnnbench.report.text.captions import SETTLED_BELOW
from tests.helpers import exact_linear_posterior, linear_data, make_spec, on_gpu
from tests.methods import contract
from tests.methods.contract import fit, predict
from tests.models.modules import own

TRAIN = linear_data(rows=12, inputs=2)
SHORT = {"chains": 2, "start_steps": 5, "tuning_steps": 25, "sampling_steps": 16}
MANY = Evaluation(draws=2000)
LIKELIHOODS = ["gaussian", "student-t", "heteroscedastic"]


def spec_of(architecture, sigma=None, **fields):
    return make_spec(architecture, sigma, method="mclmc", **{"start_steps": 500} | fields)


def assert_exact(runner, split, sigma, tolerance):
    mean, precision = exact_linear_posterior(split, sigma)
    white = (runner.state()["weights"] - mean) @ np.linalg.cholesky(precision)
    assert_allclose(white.mean(axis=0), 0, atol=tolerance)
    assert_allclose(np.cov(white.T), np.eye(len(mean)), atol=tolerance)


@pytest.mark.parametrize("adjusted", [True, False])
@pytest.mark.parametrize(("sigma", "temperature"), [(0.002, 1), (2.0, 1), (2.0, 0.1), (2.0, 9)])
def test_draws_follow_the_exact_linear_posterior(sigma, temperature, adjusted):
    """A power of a Gaussian likelihood is another Gaussian's, and the prior is left as it is."""
    fields = {"temperature": temperature, "evaluation": MANY, "adjusted": adjusted}
    runner = fit(spec_of("linear", sigma, **fields), TRAIN)
    assert_exact(runner, TRAIN, sigma * temperature**0.5, 0.13)
    summary = runner.summary()
    assert (summary["sigma"], summary["sigma_sd"], summary["divergences"]) == (sigma, 0, 0)
    assert max(summary["r_hat"], summary["r_hat_between_chains"]) < 1.02
    assert_allclose(predict(runner, TRAIN.x)["noise_sd"], sigma)


@pytest.mark.parametrize("device", ["cpu", on_gpu()])
@pytest.mark.parametrize("adjusted", [True, False])
def test_the_torch_engine_follows_it_too(device, adjusted):
    budget = {"chains": 16, "start_steps": 0, "tuning_steps": 300, "sampling_steps": 300}
    budget |= {"adjusted": adjusted}
    spec = spec_of("linear", 0.5, training={"engine": "torch"}, evaluation=MANY, **budget)
    assert_exact(fit(spec, TRAIN, device=device), TRAIN, 0.5, 0.15)


def test_an_inferred_sigma_matches_quadrature():
    (x, y), grid = TRAIN, np.linspace(0.05, 3, 300)
    gram = x @ x.T + 1
    evidence = [stats.multivariate_normal(cov=gram + s**2 * np.eye(len(y))).pdf(y) for s in grid]
    mean, square = (np.average(grid**power, weights=evidence * np.exp(-grid)) for power in (1, 2))
    summary = fit(spec_of("linear", evaluation=MANY), TRAIN).summary()
    assert summary["sigma"] == pytest.approx(mean, rel=0.03)
    assert summary["sigma_sd"] == pytest.approx(np.sqrt(square - mean**2), rel=0.15)


@pytest.mark.slow
def test_a_small_network_predicts_as_under_nuts():
    x = np.linspace(-2, 2, 24)[:, None]
    train = Split(x, np.sin(2 * x[:, 0]) + 0.3 * np.random.default_rng(0).normal(size=24))
    ours = spec_of("1x4", activation="tanh", evaluation=MANY, sampling_steps=20_000)
    theirs = replace(ours, method="nuts", params={}, sampling=Sampling(2, 150, 750))
    found, expected = (predict(fit(spec, train), 1.5 * x) for spec in (ours, theirs))
    assert (np.abs(found["mean"] - expected["mean"]) < 0.25 * expected["epistemic_sd"]).all()
    assert_allclose(found["epistemic_sd"], expected["epistemic_sd"], rtol=0.15)
    assert_allclose(found["noise_sd"], expected["noise_sd"], rtol=0.07)


def test_few_rows_get_the_sigma_of_the_exact_posterior_and_unadjusted_steps_show_their_bias():
    """With more inputs than rows, nearly every direction of a linear model follows the prior."""
    random, grid = np.random.default_rng(0), np.linspace(0.01, 3, 300)
    x = random.normal(size=(30, 10)) @ random.normal(size=(10, 300))
    train = Split(x, x[:, 0] / 3 + 0.3 * random.normal(size=30))
    covariances = (x @ x.T + 1 + sigma**2 * np.eye(30) for sigma in grid)
    logs = np.array([stats.multivariate_normal(cov=each).logpdf(train.y) for each in covariances])
    exact = np.average(grid, weights=np.exp(logs - logs.max() - grid))
    budget = {"tuning_steps": 6000, "sampling_steps": 30_000, "evaluation": MANY}
    ours, theirs = (
        fit(spec_of("linear", adjusted=a, **budget), train).summary() for a in ("auto", False)
    )
    assert ours["sigma"] == pytest.approx(exact, rel=0.04) and 0.5 < ours["acceptance"] < 0.95
    assert theirs["sigma"] > 2 * exact and theirs["bias"] > 0.3
    assert ours["drift"] < SETTLED_BELOW < theirs["drift"]


def test_student_t_recovers_the_scale_and_the_degrees_of_freedom():
    x, clean = linear_data(rows=2000, noise=0)
    y = clean + 0.2 * np.random.default_rng(1).standard_t(3, len(x))
    runner = fit(spec_of("linear", likelihood="student-t", tuning_steps=1000), Split(x, y))
    assert runner.summary()["sigma"] == pytest.approx(0.2, rel=0.08)
    assert runner.summary()["df"] == pytest.approx(3, abs=0.5)
    assert_allclose(predict(runner, x)["mean"], clean, atol=0.05)


def test_a_predicted_sigma_follows_the_noise():
    random = np.random.default_rng(0)
    x, at = random.uniform(-1, 1, (600, 1)), np.array([-0.7, 0, 0.7])
    train = Split(x, x[:, 0] + 0.3 * np.exp(1.5 * x[:, 0]) * random.normal(size=len(x)))
    runner = fit(spec_of("1x8", likelihood="heteroscedastic", evaluation=Evaluation(100)), train)
    assert_allclose(predict(runner, at[:, None])["noise_sd"], 0.3 * np.exp(1.5 * at), rtol=0.2)


def test_a_predicted_sigma_does_not_collapse_on_a_target_with_few_values():
    """Without a floor, σ falls a hundredfold where every training row has the same grade."""
    x = np.random.default_rng(0).normal(size=(300, 2))
    train = Split(x, np.clip(np.round(x[:, 0]), 0, 2))
    runner = fit(spec_of("2x8", likelihood="heteroscedastic"), train)
    assert predict(runner, x)["noise_sd"].min() >= 0.999 * 12**-0.5
    assert predict(runner, x, train.y + 1)["log_density"].min() > -25


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
@pytest.mark.parametrize("rows", [1, 40])
def test_a_constant_target_is_predicted(likelihood, rows):
    x = linear_data(rows).x
    runner = fit(spec_of("1x4", likelihood=likelihood), Split(x, np.zeros(rows)))
    found = predict(runner, x, np.zeros(rows))
    assert (
        np.isfinite(found["log_density"]).all() and np.isfinite([*runner.summary().values()]).all()
    )
    assert (np.abs(found["mean"]) < np.hypot(found["epistemic_sd"], found["noise_sd"])).all()


@pytest.mark.parametrize("device", ["cpu", on_gpu()])
def test_it_classifies_and_doubts_what_it_has_not_seen(device):
    random, labels = np.random.default_rng(0), np.arange(120) % 8
    x = (np.eye(8, 784)[labels] * 4 + 0.05 * random.normal(size=(120, 784))).astype(np.float32)
    budget = {"chains": 6, "start_steps": 100, "tuning_steps": 150, "sampling_steps": 50}
    spec = spec_of(
        "linear", dataset=LabelledDataset("fashion"), evaluation=Evaluation(48), **budget
    )
    runner = fit(spec, Split(x[:80], labels[:80]), device=device)
    seen, unseen = (runner.predict_chunk(rows, 0) for rows in (x[80:], np.roll(x[80:], 99, axis=1)))
    assert (seen.mean.argmax(axis=1) == labels[80:]).mean() > 0.9
    assert unseen.mutual_information.mean() > 2 * seen.mutual_information.mean()


def test_a_users_network_ends_as_the_same_built_in_one_does():
    fields = SHORT | {"activation": "tanh", "training": {"engine": "torch"}}
    theirs, ours = (
        predict(fit(spec_of(each, likelihood="heteroscedastic", **fields), TRAIN), TRAIN.x)
        for each in (own("perceptron"), "6-4")
    )
    for name, expected in ours.items():
        assert_allclose(theirs[name], expected, atol=0.01)


def test_chains_start_apart_and_a_bias_that_does_not_exist_stays_zero():
    spec = spec_of("1x3", prior=Prior(output=LayerPrior(biases=0)), **SHORT)
    weights = fit(spec, TRAIN).state()["weights"]
    assert len(np.unique(weights[:, 0])) == spec.evaluation.draws and not weights[:, -1].any()


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_a_fit_follows_its_seed_and_restores(likelihood):
    spec = spec_of("2x3", likelihood=likelihood, **SHORT)
    contract.assert_follows_the_seed(spec, TRAIN)
    contract.assert_restores_exactly(spec, Split(TRAIN.x, TRAIN.y.round()))


@pytest.mark.parametrize(
    ("engine", "device"), [("native", "cpu"), ("torch", "cpu"), on_gpu("torch")]
)
@pytest.mark.parametrize("adjusted", [True, False])
def test_a_fit_resumes_exactly_from_every_stage(engine, device, adjusted):
    budget = SHORT | {"start_steps": 203 if engine == "native" else 5, "sampling_steps": 4}
    budget |= {"adjusted": adjusted}
    spec = spec_of("1x3", likelihood="student-t", training={"engine": engine}, **budget)
    reports = contract.assert_resumes_exactly(spec, TRAIN, device=device)
    assert reports == list(range(len(reports)))[::-1]


def test_a_posterior_that_overflows_is_reported():
    with np.errstate(all="ignore"), pytest.raises(DivergedError, match="suit the scale"):
        fit(spec_of("1x3", 1e-30, **SHORT), TRAIN)


def test_predicting_loads_nothing_heavy():
    code = """
import numpy as np
from tests.helpers import make_spec
from tests.methods.contract import predict, restore
state = {"weights": np.ones((4, 3)), "sigma": np.ones(4)}
predict(restore(make_spec("linear", method="mclmc"), state, 2), np.ones((5, 2)))
"""
    assert not contract.heavy_imports(code)
