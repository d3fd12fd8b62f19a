"""The three engines against each other, and against the exact linear posterior."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy import stats

from bnnbench.core.errors import DivergedError
from bnnbench.core.specs import LayerPrior, Prior
from bnnbench.engines.mean_field.problem import Problem
from bnnbench.methods.interface import Context, TrainingData
from bnnbench.methods.mfvi import method
from bnnbench.models.priors import prior_variances
from tests.helpers import exact_linear_posterior, linear_data, make_spec, spread_state
from tests.methods import contract

ENGINES = ["native", "torch", "pyro"]
DATA = TrainingData(linear_data(), linear_data(40, seed=1))  # the last batch has 22 of 64 rows
BY_LAYER = Prior(LayerPrior(4, 0.3, per_input=True), LayerPrior(0.5, 2), LayerPrior(0.2, 0))


def with_training(spec, **changes):
    return replace(spec, training=replace(spec.training, **changes))


@pytest.mark.parametrize(
    ("engine", "epochs", "tolerance"), [("native", 3000, 0.01), ("torch", 500, 0.03)]
)
def test_linear_fit_has_the_exact_means_and_conditional_variances(engine, epochs, tolerance):
    training = {"engine": engine, "epochs": epochs, "learning_rate": 0.02}
    spec = make_spec("linear", 4.0, training=training)  # so large that the prior matters
    posterior = method.fit(TrainingData(DATA.train), spec, Context()).posterior.arrays()
    mean, precision = exact_linear_posterior(DATA.train, 4.0)
    assert_allclose(posterior["mean"][:-1], mean, atol=tolerance)
    assert_allclose(np.exp(2 * posterior["log_sd"][:-1]), 1 / np.diag(precision), rtol=tolerance)


def losses_at_rest(spec, epochs, **training):
    """Estimates of the loss at one set of parameters, which a rate of zero keeps still."""
    problem = Problem(*DATA.train, with_training(spec, learning_rate=0.0, **training))
    return method.make_engine(problem, spread_state(problem), Context()).run(range(epochs))


@pytest.mark.parametrize(
    ("architecture", "sigma", "protocol", "prior"),
    [
        ("linear", None, "standard", None),
        ("1x8", 2.0, "blundell", BY_LAYER),
        ("3x8", 2.0, "standard", None),
        ("3x8", None, "thesis", BY_LAYER),
    ],
)
def test_loss_is_pyros_elbo(architecture, sigma, protocol, prior):
    spec = make_spec(architecture, sigma, protocol=protocol, prior=prior)
    reference = losses_at_rest(spec, 100, engine="pyro")
    assert stats.sem(reference) < 0.02 * reference.mean()
    for training in ({"engine": "native"}, {"engine": "torch"}, {"estimator": "bbb"}):
        losses = losses_at_rest(spec, 30, particles=10, **training)
        error = np.hypot(stats.sem(losses), stats.sem(reference))
        assert abs(losses.mean() - reference.mean()) < 4 * error, training


def test_other_activations_agree_with_pyro():
    spec = make_spec("2x8", 1.0, activation="tanh")
    ours, theirs = (losses_at_rest(spec, 60, engine=engine) for engine in ("auto", "pyro"))
    assert abs(ours.mean() - theirs.mean()) < 4 * np.hypot(stats.sem(ours), stats.sem(theirs))


@pytest.mark.parametrize("sigma", [0.7, None])
def test_native_and_torch_take_the_same_steps_where_the_loss_is_exact(sigma):
    states = []
    for engine in ("native", "torch"):
        training = {"engine": engine, "batch_size": 150, "epochs": 20}
        problem = Problem(*DATA.train, make_spec("1x20", sigma, prior=BY_LAYER, training=training))
        trainer = method.make_engine(problem, spread_state(problem), Context())
        states.append((trainer.run(range(20)), trainer.state()["parameters"]))
    assert_allclose(states[0][0], states[1][0], rtol=1e-4)
    assert_allclose(states[0][1], states[1][1], atol=2e-4)


@pytest.mark.parametrize(
    ("protocol", "weights", "sigma"),
    [
        ("standard", [64 / 150, 64 / 150, 22 / 150], [64 / 150, 64 / 150, 22 / 150]),
        ("blundell", [4 / 7, 2 / 7, 1 / 7], [4 / 7, 2 / 7, 1 / 7]),
        ("thesis", [8 / 7, 4 / 7, 2 / 7], [1, 1, 1]),
    ],
)
def test_kl_weights(protocol, weights, sigma):
    problem = Problem(*DATA.train, make_spec(protocol=protocol))
    assert_allclose(problem.kl_weights().T, [weights, sigma])


@pytest.mark.parametrize("engine", ENGINES)
def test_a_bias_of_prior_variance_zero_stays_zero(engine):
    spec = make_spec(prior=BY_LAYER, training={"engine": engine})
    posterior = method.fit(DATA, spec, Context()).posterior
    absent = prior_variances(spec, 3) == 0
    assert posterior.arrays()["mean"][:-1][absent].tolist() == [0]
    assert posterior.summary()["weight_sd_min"] > 1e-3


@pytest.mark.parametrize("engine", ENGINES)
def test_it_resumes_restores_and_follows_its_seed(engine):
    spec = make_spec(training={"engine": engine})
    contract.assert_resumes_exactly(method, DATA, spec)
    contract.assert_restores_exactly(method, DATA, spec)
    contract.assert_follows_the_seed(method, DATA, spec)


@pytest.mark.gpu
@pytest.mark.parametrize("engine", ["torch", "pyro"])
def test_it_resumes_on_a_gpu(engine):
    spec = make_spec("3x16", training={"engine": engine, "particles": 3})
    contract.assert_resumes_exactly(method, DATA, spec, "cuda")


def test_threads_do_not_change_the_numbers():
    spec = make_spec("2x130", training={"particles": 6, "epochs": 2})
    one, three = (method.fit(DATA, spec, Context(threads=threads)) for threads in (1, 3))
    assert_equal(three.posterior.arrays(), one.posterior.arrays())


@pytest.mark.parametrize("engine", ENGINES)
def test_training_stops_at_the_first_loss_that_is_not_finite(engine):
    with pytest.raises(DivergedError, match=r"epoch 1\. Lower training.learning_rate"):
        method.fit(DATA, make_spec(sigma=1e-30, training={"engine": engine}), Context())


@pytest.mark.parametrize(("engine", "needs"), [("native", "numba"), ("torch", "torch")])
def test_an_engine_loads_only_what_it_needs(engine, needs):
    module = "native.engine" if engine == "native" else "torch_engine"
    code = f"import bnnbench.methods.mfvi.method, bnnbench.methods.mfvi.{module}"
    assert contract.heavy_imports(code) == {needs}
