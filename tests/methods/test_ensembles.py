from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from bnnbench.core.errors import ConfigError, DivergedError
from bnnbench.core.specs import Evaluation, LayerPrior, Prior
from bnnbench.core.splits import Split
from bnnbench.engines.ensembles import one_at_a_time
from bnnbench.methods.registry import runner_for
from bnnbench.models.networks import ACTIVATIONS
from tests.engines.cases import (
    METHODS,
    classifier_problem,
    classifier_spec,
    ensemble_spec,
    problem_of,
    rows_for,
)
from tests.helpers import SMALL, exact_linear_posterior, linear_data, on_gpu
from tests.methods import contract
from tests.methods.contract import Recorder, fit, predict, restore

DATA = TRAIN, VALIDATION = linear_data(), linear_data(rows=20, seed=1)
RARELY = Evaluation(curve_every=1000)
THOROUGH = {"evaluation": RARELY, "training": {"epochs": 150, "learning_rate": 0.02}}


def fitted(spec, split=TRAIN):
    return fit(spec, split)


def parameters_of(spec, split=TRAIN):
    return fit(spec, split).state()["parameters"]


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
        params={"anchoring": anchoring} if anchoring else {},
        prior=Prior(output=LayerPrior(1.5, 3, per_input=True)),
        evaluation=RARELY,
        training={"epochs": 500, "learning_rate": 0.1, "decay_rate": 0.89, "batch_size": 10},
    )
    anchors = problem_of(spec, split).anchors()
    assert anchors.any() == (method == "anchored")
    design, pull = np.column_stack([split.x, np.ones(20)]), strength * sigma**2 / variances
    expected = np.linalg.solve(
        design.T @ design + np.diag(pull), (design.T @ split.y + pull * anchors).T
    )
    assert_allclose(parameters_of(spec, split), expected.T, atol=0.01)


def test_many_linear_members_have_the_covariance_of_practical_rms():
    split = linear_data(rows=10)
    training = {"epochs": 300, "learning_rate": 0.1}
    spec = ensemble_spec(
        "anchored", "linear", 2.0, members=2000, prior=None, evaluation=RARELY, training=training
    )
    members = parameters_of(spec, split)
    mean, precision = exact_linear_posterior(split, 2.0)
    assert_allclose(members.mean(axis=0), mean, atol=0.03)
    assert_allclose(np.cov(members.T), np.linalg.inv(precision @ precision), atol=0.02)


def test_only_the_authors_code_starts_at_the_anchors():
    for anchoring in ("formula", "code"):
        spec = ensemble_spec("anchored", anchoring=anchoring)
        problem = problem_of(spec, TRAIN)
        start = problem.initial_state()["parameters"]
        assert np.allclose(start, problem.anchors()) == (anchoring == "code")


def test_the_variance_is_that_of_the_members_plus_the_noise():
    runner, x = fitted(ensemble_spec("anchored")), TRAIN.x
    members = runner.predict_chunk(x, 0).means
    prediction = predict(runner, x)
    assert members.shape == (3, len(x))
    assert_allclose(prediction["epistemic_sd"], members.std(axis=0, ddof=1), rtol=1e-5)
    assert_allclose(prediction["noise_sd"], 0.5)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("method", ["unconstrained", "deep-ensemble"])
def test_predictions_have_the_loss_that_training_saw(method, activation):
    spec = ensemble_spec(method, "2x6", activation=activation, training={"learning_rate": 0.0})
    runner = fit(spec, *DATA)
    mean, _, noise = runner.predict_chunk(TRAIN.x, 0).parts
    squares = (mean - TRAIN.y) ** 2
    misfits = 0.5 * (squares / noise + np.log(noise)) if method == "deep-ensemble" else squares
    assert_allclose(runner.curves()["loss"], misfits.mean(), rtol=1e-5)


def test_a_small_ensemble_is_the_start_of_a_larger_one():
    small, large = (parameters_of(ensemble_spec("anchored", members=n)) for n in (2, 5))
    assert_equal(small, large[:2])


def test_a_bias_without_variance_stays_zero():
    assert not parameters_of(ensemble_spec("anchored"))[:, -1].any()
    assert parameters_of(ensemble_spec("anchored", prior=None))[:, -1].all()


@pytest.mark.parametrize("architecture", ["1x6", "2x6", "9-4", "4-9-5"])
def test_dropout_moments_are_those_of_thinned_networks(architecture):
    spec = ensemble_spec("dropout", architecture, evaluation=Evaluation(4000, curve_draws=2))
    runner, x = fitted(spec), TRAIN.x[:3]
    random, flat, h = np.random.default_rng(0), runner.state()["parameters"][0], x
    for index, (rows, units) in enumerate(spec.architecture.layer_shapes(3)):
        layer, flat = flat[: rows * units].reshape(rows, units), flat[rows * units :]
        if index:
            h = np.maximum(h, 0) * random.binomial(1, 0.8, (50_000, 1, rows - 1)) / 0.8
        h = h @ layer[:-1] + layer[-1]
    prediction = predict(runner, x)
    assert_allclose(prediction["mean"], h.mean(axis=0)[:, 0], atol=0.05 * h.std(axis=0).max())
    assert_allclose(prediction["epistemic_sd"], h.std(axis=0)[:, 0], rtol=0.05)


@pytest.mark.parametrize("noise", [0.1, 1.0])
@pytest.mark.parametrize("method", ["anchored", "regularized", "unconstrained"])
def test_an_inferred_sigma_is_the_noise(method, noise):
    runner = fitted(ensemble_spec(method, sigma=None, **THOROUGH), linear_data(1500, noise=noise))
    assert runner.summary()["sigma"] == pytest.approx(noise, rel=0.12)


def test_an_inferred_sigma_is_not_fooled_by_overfitting():
    split = linear_data(rows=150, inputs=20, noise=1.0)
    runner = fitted(ensemble_spec("unconstrained", "1x100", None, members=1, **THOROUGH), split)
    assert np.std(predict(runner, split.x)["mean"] - split.y) < 0.3
    assert runner.summary()["sigma"] > 1


def test_the_final_stage_is_a_fit_to_every_row_at_the_held_out_error():
    spec = ensemble_spec("anchored", sigma=None, evaluation=Evaluation(curve_every=4))
    monitor = contract.Recorder()
    runner = fit(spec, *DATA, monitor=monitor)
    trial = next(state for state in monitor.snapshots if len(state["curves.loss"]) == 4)
    fifth = np.random.default_rng([spec.seed, 4]).permutation(150)[:30]
    held = Split(TRAIN.x[fifth], TRAIN.y[fifth])
    errors = predict(restore(spec, trial, 3), held.x)["mean"] - held.y
    fixed = ensemble_spec("anchored", sigma=np.sqrt(np.mean(errors**2)))
    assert_equal(runner.state()["parameters"], parameters_of(fixed))
    assert_equal(runner.curves()["evaluated_epoch"], [4, 8])


def test_validation_rows_change_no_fit():
    spec = ensemble_spec("dropout", sigma=None, dropout_rate="tuned")
    assert_equal(fit(spec, *DATA).state(), fitted(spec).state())


def test_the_dropout_rate_follows_the_noise():
    spec = ensemble_spec("dropout", "1x50", None, dropout_rate="tuned", prior=None, **THOROUGH)
    clean = fitted(spec, linear_data(600, noise=0.01))
    underrated = fitted(replace(spec, sigma=replace(spec.sigma, value=0.05)), linear_data(600))
    assert clean.summary()["chosen_dropout_rate"] <= 0.01
    assert underrated.summary()["chosen_dropout_rate"] >= 0.1
    assert underrated.summary()["sigma"] == 0.05


def test_a_deep_ensemble_learns_where_the_noise_is():
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (2000, 1))
    split = Split(x, x[:, 0] + (0.55 + 0.45 * x[:, 0]) * random.normal(size=2000))
    runner = fitted(ensemble_spec("deep-ensemble", sigma=None, **THOROUGH), split)
    noise = predict(runner, np.array([[-0.8], [0], [0.8]]))["noise_sd"]
    assert_allclose(noise, [0.19, 0.55, 0.91], rtol=0.15)


@pytest.mark.parametrize("engine", ["native", "torch"])
@pytest.mark.parametrize(
    ("method", "sigma"), [("anchored", 0.5), ("anchored", None), ("dropout", None)]
)
def test_a_fit_resumes_exactly(method, sigma, engine):
    training = {"epochs": 21 if engine == "native" else 3, "engine": engine}
    evaluation = Evaluation(curve_draws=2, curve_every=3 if engine == "native" else 1)
    tuned = {"dropout_rate": "tuned"} if method == "dropout" else {}
    spec = ensemble_spec(method, sigma=sigma, **tuned, training=training, evaluation=evaluation)
    contract.assert_resumes_exactly(spec, *DATA)


@pytest.mark.parametrize("architecture", ["1x12", "2x6"])
@pytest.mark.parametrize("method", METHODS)
def test_a_fit_follows_its_seed_and_restores(method, architecture):
    spec = ensemble_spec(method, architecture, None, training={"epochs": 2})
    contract.assert_follows_the_seed(spec, *DATA)
    contract.assert_restores_exactly(spec, *DATA)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("engine", ["native", "torch"])
@pytest.mark.parametrize("method", ["anchored", "deep-ensemble", "dropout"])
def test_divergence_is_an_error(method, engine):
    spec = ensemble_spec(method, sigma=None, training={"learning_rate": 1e30, "engine": engine})
    with pytest.raises(DivergedError, match="epoch 1"):
        fitted(spec)


def test_too_few_rows_to_hold_out_are_refused():
    spec = ensemble_spec("anchored", sigma=None, dataset=replace(SMALL, n_train=6))
    assert "10 training rows" in runner_for(spec).objection(spec)
    with pytest.raises(ConfigError, match="6 training rows"):  # a table's are not known until then
        fitted(ensemble_spec("anchored", sigma=None), linear_data(rows=6))


def test_a_native_fit_loads_only_numba():
    code = """
from tests.engines.cases import ensemble_spec, linear_data
from tests.methods.contract import fit
fit(ensemble_spec("dropout", sigma=None), linear_data())
"""
    assert contract.heavy_imports(code) == {"numba"}


def fit_classifier(spec, **context):
    runner = fit(spec, rows_for(spec, 100), rows_for(spec, 10), **context)
    return runner.state()["parameters"], runner.curves()


def test_a_smaller_classifier_is_the_first_members_of_a_larger_one():
    small, large = (fit_classifier(classifier_spec("2x8", members=n))[0] for n in (2, 4))
    assert_allclose(small, large[:2], atol=1e-4)
    assert np.abs(large[0] - large[1]).max() > 0.1


def test_one_member_at_a_time_ends_as_a_batch_does(monkeypatch):
    spec, dropout = (
        classifier_spec("2x8"),
        ensemble_spec("dropout", "2x8", None, dropout_rate="tuned"),
    )

    def both():
        return *fit_classifier(spec), parameters_of(dropout)

    batched = both()
    monkeypatch.setattr(one_at_a_time, "MOST_BATCHED_BYTES", 0)
    assert not one_at_a_time.fits_batched(classifier_problem(spec))
    parameters, curves, regression = both()
    assert_allclose(parameters, batched[0], atol=1e-4)
    assert_allclose(curves["loss"], batched[1]["loss"], rtol=1e-5)
    assert_allclose(regression, batched[2], atol=1e-4)


RESUMED = [("2x8", 2**30), ("2x8", 0), ("textnet", 2**30)]


@pytest.mark.parametrize(
    ("network", "limit", "device"),
    [(*case, "cpu") for case in RESUMED]
    + [on_gpu(*case) for case in (*RESUMED, ("convnet", 2**30), ("convnet", 0))],
)
def test_a_resumed_classifier_ends_with_the_same_numbers(
    monkeypatch, caplog, network, limit, device
):
    monkeypatch.setattr(one_at_a_time, "MOST_BATCHED_BYTES", limit)
    spec, first = classifier_spec(network), Recorder()
    expected = fit_classifier(spec, device=device, monitor=first)
    resumed = fit_classifier(spec, device=device, monitor=Recorder(first.snapshots[0]))
    assert_equal(resumed, expected)
    assert "eagerly" not in caplog.text


@pytest.mark.gpu
@pytest.mark.parametrize("network", ["2x8", "textnet", "convnet"])
def test_cuda_classifies_as_the_cpu_does(network):
    spec = classifier_spec(network, training={"batch_size": 100, "learning_rate": 1e-4})
    cuda, cpu = (fit_classifier(spec, device=device)[1]["loss"] for device in ("cuda", "cpu"))
    assert_allclose(cuda, cpu, rtol=1e-2)
