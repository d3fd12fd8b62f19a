"""The built-in methods with a network of the user's."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from bnnbench.core.errors import UserCodeError
from bnnbench.core.specs import Architecture, Evaluation, Sampling
from bnnbench.core.splits import Split
from bnnbench.methods.registry import runner_for
from tests.engines.cases import CLASSIFIER_PRIOR, PRIOR, classifier_spec
from tests.helpers import linear_data, make_spec, on_gpu
from tests.methods import contract
from tests.methods.contract import fit, predict, restore
from tests.models.modules import own

TRAIN = linear_data(rows=70)
TRAINED = ("anchored", "regularized", "unconstrained", "deep-ensemble", "mfvi")
SAMPLED = ("nuts", "metropolis")
DIAGNOSTICS = {"r_hat", "effective_sample_size", "tail_effective_sample_size"}


def spec_of(method, architecture, training=None, **fields):
    """With the estimator that planning gives a user's network."""
    training = {"epochs": 2, "estimator": "bbb"} | (training or {})
    defaults = {"prior": PRIOR, "activation": "tanh", "sampling": Sampling(2, 6, 4, 1, 2)}
    return make_spec(architecture, method=method, training=training, **defaults | fields)


@pytest.mark.parametrize(
    ("method", "device"), [*((m, "cpu") for m in (*TRAINED, *SAMPLED)), *map(on_gpu, TRAINED)]
)
def test_a_sequential_perceptron_ends_as_the_built_in_one_does(method, device):
    """Compiled engines draw other random numbers, so both sides have the engine `torch`."""
    training = {"engine": "torch"} if method != "metropolis" else {}
    theirs, ours = (
        fit(spec_of(method, architecture, training), TRAIN, device=device)
        for architecture in (own("perceptron"), "6-4")
    )
    assert theirs.state().keys() == ours.state().keys()
    # The diagnostics rank a few draws, and rounding breaks their ties.
    for name in ours.state().keys() - DIAGNOSTICS:
        expected = ours.state()[name]
        assert_allclose(theirs.state()[name], expected, rtol=1e-4, atol=1e-5, err_msg=name)
    if method != "mfvi":  # whose draws differ, as the next test has it
        found, expected = predict(theirs, TRAIN.x), predict(ours, TRAIN.x)
        for name in expected:
            assert_allclose(found[name], expected[name], atol=1e-4, err_msg=name)


@pytest.mark.parametrize("device", ["cpu", on_gpu()])
def test_samples_of_all_weights_predict_as_local_reparameterisation_does(device):
    state = fit(spec_of("mfvi", "6-4"), TRAIN).state()
    state["log_sd"] = np.where(state["log_sd"] > -10, np.float32(-1), state["log_sd"])
    specs = (spec_of("mfvi", a, evaluation=Evaluation(2000)) for a in (own("perceptron"), "6-4"))
    theirs, ours = (predict(restore(s, state, 3, device=device), TRAIN.x[:5]) for s in specs)
    assert_allclose(theirs["mean"], ours["mean"], atol=0.1 * ours["epistemic_sd"].min())
    assert_allclose(theirs["epistemic_sd"], ours["epistemic_sd"], rtol=0.08)


@pytest.mark.parametrize("engine", ["auto", "torch"])
def test_mfvi_samples_all_weights_whatever_the_estimator(engine):
    """Local reparameterisation needs to know the layers."""
    lrt, bbb = (
        fit(spec_of("mfvi", own("residual"), training, activation="relu"), TRAIN).state()
        for training in ({"estimator": "lrt", "engine": engine}, {})
    )
    assert_equal(lrt, bbb)


@pytest.mark.parametrize("method", ["anchored", "mfvi", "metropolis"])
@pytest.mark.parametrize("name", ["frozen", "residual"])
def test_a_fit_follows_its_seed_and_restores(method, name):
    spec = spec_of(method, own(name), sigma=0.5)
    contract.assert_follows_the_seed(spec, TRAIN)
    contract.assert_restores_exactly(spec, TRAIN)


@pytest.mark.parametrize(
    ("method", "device"), [("anchored", "cpu"), ("mfvi", "cpu"), on_gpu("anchored"), on_gpu("mfvi")]
)
def test_a_fit_resumes_exactly(method, device, caplog):
    spec = spec_of(method, own("residual"), {"epochs": 3}, sigma=0.5)
    contract.assert_resumes_exactly(spec, TRAIN, device=device)
    assert "eagerly" not in caplog.text


@pytest.mark.parametrize(
    ("method", "kept"), [("anchored", "parameters"), ("mfvi", "mean"), ("nuts", "weights")]
)
def test_a_layer_without_biases_gets_none(method, kept):
    weights = fit(spec_of(method, own("without_biases"), prior=None), TRAIN).state()[kept]
    assert weights[..., :15].all() and not weights[..., 15:20].any()


@pytest.mark.parametrize("method", ["regularized", "mfvi"])
def test_a_residual_network_learns(method):
    """A curve, which no linear model comes near."""
    train = Split(TRAIN.x, np.abs(TRAIN.x[:, 0]))
    training = {"epochs": 200, "learning_rate": 0.03, "batch_size": 70}
    fields = {"sigma": 0.05, "prior": CLASSIFIER_PRIOR, "evaluation": Evaluation(30, 2, 1000)}
    runner = fit(spec_of(method, own("residual"), training, **fields), train)
    assert np.std(predict(runner, train.x)["mean"] - train.y) < 0.25 * train.y.std()


@pytest.mark.parametrize("device", ["cpu", on_gpu()])
def test_a_sequential_perceptron_classifies_as_the_built_in_one_does(device):
    x = np.random.default_rng(0).normal(size=(64, 784)).astype(np.float32)
    train = Split(x, np.arange(64) % 8)
    spec = classifier_spec("6-4", activation="tanh", training={"epochs": 30, "learning_rate": 0.01})
    theirs, ours = (
        predict(fit(replace(spec, architecture=a), train, device=device), x)["log_probabilities"]
        for a in (own("perceptron"), Architecture.parse("6-4"))
    )
    assert_allclose(theirs, ours, atol=1e-3)
    assert np.mean(theirs.mean(axis=1).argmax(axis=1) == train.y) > 0.5


@pytest.mark.parametrize("method", ["anchored", "mfvi", "nuts"])
def test_batch_normalisation_is_refused(method):
    with pytest.raises(UserCodeError, match="batch_normalised failed: it has batch normalisation"):
        fit(spec_of(method, own("batch_normalised")), TRAIN)


@pytest.mark.parametrize(
    ("method", "engine", "reason"),
    [
        ("gp", "auto", "only a perceptron has a known kernel"),
        ("dropout", "auto", "cannot tell which hidden units"),
        ("mfvi", "pyro", "Allowed: auto, torch."),
        ("mfvi", "native", "Allowed: auto, torch."),
        ("anchored", "native", "Allowed: auto, torch."),
    ],
)
def test_what_must_know_the_layers_objects(method, engine, reason):
    training = {"engine": engine, "estimator": "lrt"}
    spec = spec_of(method, own("perceptron"), training, activation="relu")
    assert reason in runner_for(spec).objection(spec)
