from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from bnnbench.core.errors import ConfigError, DivergedError
from bnnbench.core.specs import Evaluation, LayerPrior, Prior
from bnnbench.core.splits import Split
from bnnbench.engines.ensembles.problem import Problem
from bnnbench.methods.ensembles import method as ensembles
from bnnbench.methods.ensembles.held_out import hold_out
from bnnbench.methods.interface import Context, TrainingData
from bnnbench.methods.prediction import predict
from tests.helpers import exact_linear_posterior, linear_data
from tests.methods import contract
from tests.methods.ensembles.cases import METHODS, ensemble_spec

DATA = TrainingData(linear_data(), linear_data(rows=20, seed=1))
RARELY = Evaluation(curve_every=1000)
THOROUGH = {"evaluation": RARELY, "training": {"epochs": 150, "learning_rate": 0.02}}


def fitted(spec, split=DATA.train):
    return ensembles.fit(TrainingData(split), spec, Context()).posterior


@pytest.mark.parametrize(
    ("method", "anchoring", "strength"),
    [
        ("anchored", "formula", 1),
        ("anchored", "code", 2),
        ("regularized", "formula", 1),
        ("unconstrained", None, 0),
    ],
)
def test_linear_members_reach_their_closed_form(method, anchoring, strength):
    split, sigma, variances = linear_data(rows=20), 2.0, np.array([0.5, 0.5, 0.5, 3])
    spec = ensemble_spec(
        method,
        "linear",
        sigma,
        anchoring=anchoring,
        prior=Prior(output=LayerPrior(1.5, 3, per_input=True)),
        evaluation=RARELY,
        training={"epochs": 500, "learning_rate": 0.1, "decay_rate": 0.89, "batch_size": 10},
    )
    anchors = Problem(*split, spec, np.ones(1), np.zeros(1)).anchors()
    assert anchors.any() == (method == "anchored")
    design, pull = np.column_stack([split.x, np.ones(20)]), strength * sigma**2 / variances
    expected = np.linalg.solve(
        design.T @ design + np.diag(pull), (design.T @ split.y + pull * anchors).T
    )
    assert_allclose(fitted(spec, split).parameters, expected.T, atol=0.01)


def test_many_linear_members_have_the_covariance_of_practical_rms():
    split = linear_data(rows=10)
    training = {"epochs": 300, "learning_rate": 0.1}
    spec = ensemble_spec(
        "anchored", "linear", 2.0, members=2000, prior=None, evaluation=RARELY, training=training
    )
    members = fitted(spec, split).parameters
    mean, precision = exact_linear_posterior(split, 2.0)
    assert_allclose(members.mean(axis=0), mean, atol=0.03)
    assert_allclose(np.cov(members.T), np.linalg.inv(precision @ precision), atol=0.02)


def test_only_the_authors_code_starts_at_the_anchors():
    for anchoring in ("formula", "code"):
        spec = ensemble_spec("anchored", anchoring=anchoring)
        problem = Problem(*DATA.train, spec, np.ones(1), np.zeros(1))
        start = problem.initial_state()["parameters"]
        assert np.allclose(start, problem.anchors()) == (anchoring == "code")


def test_the_variance_is_that_of_the_members_plus_the_noise():
    posterior, x = fitted(ensemble_spec("anchored")), DATA.train.x
    members = posterior.mixture(x, 100, 0).mean
    prediction = predict(posterior, x, 100)
    assert members.shape == (3, len(x))
    assert_allclose(prediction["epistemic_sd"], members.std(axis=0, ddof=1), rtol=1e-5)
    assert_allclose(prediction["noise_sd"], 0.5)


@pytest.mark.parametrize("activation", ["relu", "erf", "tanh", "sigmoid"])
@pytest.mark.parametrize("method", ["unconstrained", "deep-ensemble"])
def test_predictions_have_the_loss_that_training_saw(method, activation):
    spec = ensemble_spec(method, "2x6", activation=activation, training={"learning_rate": 0.0})
    posterior, curves = ensembles.fit(DATA, spec, Context())
    mean, _, noise = posterior.mixture(DATA.train.x, 1, 0)
    squares = (mean - DATA.train.y) ** 2
    misfits = 0.5 * (squares / noise + np.log(noise)) if method == "deep-ensemble" else squares
    assert_allclose(curves["loss"], misfits.mean(), rtol=1e-5)


def test_a_small_ensemble_is_the_start_of_a_larger_one():
    small, large = (fitted(ensemble_spec("anchored", members=n)).parameters for n in (2, 5))
    assert_equal(small, large[:2])


def test_a_bias_without_variance_stays_zero():
    assert not fitted(ensemble_spec("anchored")).parameters[:, -1].any()
    assert fitted(ensemble_spec("anchored", prior=None)).parameters[:, -1].all()


@pytest.mark.parametrize("architecture", ["1x6", "2x6"])
def test_dropout_moments_are_those_of_thinned_networks(architecture):
    posterior, x = fitted(ensemble_spec("dropout", architecture)), DATA.train.x[:3]
    random, flat, h = np.random.default_rng(0), posterior.parameters[0], x
    for index, (rows, units) in enumerate(posterior.spec.architecture.layer_shapes(3)):
        layer, flat = flat[: rows * units].reshape(rows, units), flat[rows * units :]
        if index:
            h = np.maximum(h, 0) * random.binomial(1, 0.8, (50_000, 1, rows - 1)) / 0.8
        h = h @ layer[:-1] + layer[-1]
    prediction = predict(posterior, x, 4000)
    assert_allclose(prediction["mean"], h.mean(axis=0)[:, 0], atol=0.05 * h.std(axis=0).max())
    assert_allclose(prediction["epistemic_sd"], h.std(axis=0)[:, 0], rtol=0.05)


@pytest.mark.parametrize("noise", [0.1, 1.0])
@pytest.mark.parametrize("method", ["anchored", "regularized", "unconstrained"])
def test_an_inferred_sigma_is_the_noise(method, noise):
    posterior = fitted(
        ensemble_spec(method, sigma=None, **THOROUGH), linear_data(1500, noise=noise)
    )
    assert posterior.summary()["sigma"] == pytest.approx(noise, rel=0.12)


def test_an_inferred_sigma_is_not_fooled_by_overfitting():
    split = linear_data(rows=150, inputs=20, noise=1.0)
    posterior = fitted(ensemble_spec("unconstrained", "1x100", None, members=1, **THOROUGH), split)
    assert np.std(predict(posterior, split.x, 1)["mean"] - split.y) < 0.3
    assert posterior.summary()["sigma"] > 1


def test_the_final_stage_is_a_fit_to_every_row_at_the_held_out_error():
    spec = ensemble_spec("anchored", sigma=None, evaluation=Evaluation(curve_every=4))
    monitor = contract.Recorder()
    posterior, curves = ensembles.fit(DATA, spec, Context(monitor=monitor))
    trial = next(state for state in monitor.snapshots if len(state["curves.loss"]) == 4)
    _, held = hold_out(DATA.train, spec.seed)
    errors = predict(ensembles.restore(trial, spec, Context()), held.x, 1)["mean"] - held.y
    fixed = ensemble_spec("anchored", sigma=np.sqrt(np.mean(errors**2)))
    assert_equal(posterior.parameters, fitted(fixed).parameters)
    assert_equal(curves["evaluated_epoch"], [4, 8])


def test_validation_rows_change_no_fit():
    spec = ensemble_spec("dropout", sigma=None, dropout_rate=None)
    assert_equal(ensembles.fit(DATA, spec, Context()).posterior.arrays(), fitted(spec).arrays())


def test_the_dropout_rate_follows_the_noise():
    spec = ensemble_spec("dropout", "1x50", None, dropout_rate=None, prior=None, **THOROUGH)
    clean = fitted(spec, linear_data(600, noise=0.01))
    underrated = fitted(replace(spec, sigma=replace(spec.sigma, value=0.05)), linear_data(600))
    assert clean.summary()["chosen_dropout_rate"] <= 0.01
    assert underrated.summary()["chosen_dropout_rate"] >= 0.1
    assert underrated.summary()["sigma"] == 0.05


def test_a_deep_ensemble_learns_where_the_noise_is():
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (2000, 1))
    split = Split(x, x[:, 0] + (0.55 + 0.45 * x[:, 0]) * random.normal(size=2000))
    posterior = fitted(ensemble_spec("deep-ensemble", sigma=None, **THOROUGH), split)
    noise = predict(posterior, np.array([[-0.8], [0], [0.8]]), 1)["noise_sd"]
    assert_allclose(noise, [0.19, 0.55, 0.91], rtol=0.15)


@pytest.mark.parametrize("engine", ["native", "torch"])
@pytest.mark.parametrize(
    ("method", "sigma"), [("anchored", 0.5), ("anchored", None), ("dropout", None)]
)
def test_a_fit_resumes_exactly(method, sigma, engine):
    training = {"epochs": 21 if engine == "native" else 3, "engine": engine}
    evaluation = Evaluation(curve_draws=2, curve_every=3 if engine == "native" else 1)
    spec = ensemble_spec(
        method, sigma=sigma, dropout_rate=None, training=training, evaluation=evaluation
    )
    contract.assert_resumes_exactly(ensembles, DATA, spec)


@pytest.mark.parametrize("architecture", ["1x12", "2x6"])
@pytest.mark.parametrize("method", METHODS)
def test_a_fit_follows_its_seed_and_restores(method, architecture):
    spec = ensemble_spec(method, architecture, None, training={"epochs": 2})
    contract.assert_follows_the_seed(ensembles, DATA, spec)
    contract.assert_restores_exactly(ensembles, DATA, spec)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("engine", ["native", "torch"])
@pytest.mark.parametrize("method", ["anchored", "deep-ensemble", "dropout"])
def test_divergence_is_an_error(method, engine):
    spec = ensemble_spec(method, sigma=None, training={"learning_rate": 1e30, "engine": engine})
    with pytest.raises(DivergedError, match="epoch 1"):
        fitted(spec)


def test_too_few_rows_to_hold_out_are_refused():
    with pytest.raises(ConfigError, match="6 training rows"):
        fitted(ensemble_spec("anchored", sigma=None), linear_data(rows=6))


def test_a_native_fit_loads_only_numba():
    code = """
from tests.methods.ensembles.cases import ensemble_spec, linear_data
from bnnbench.methods.ensembles.method import Context, TrainingData, fit
fit(TrainingData(linear_data()), ensemble_spec("dropout", sigma=None), Context())
"""
    assert contract.heavy_imports(code) == {"numba"}
