"""The three engines against each other, and their samplers against samples of the weights."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bnnbench.core.context import Context
from bnnbench.core.specs import LayerPrior, Prior
from bnnbench.engines.choice import choose
from bnnbench.engines.mean_field import ENGINES
from bnnbench.engines.mean_field.problem import ABSENT_LOG_SD
from bnnbench.models.evaluation import evaluator
from tests.helpers import linear_data, make_spec, mean_field_problem, spread_state

TRAIN = linear_data()  # the last batch has 22 of 64 rows
BY_LAYER = Prior(LayerPrior(4, 0.3, per_input=True), LayerPrior(0.5, 2), LayerPrior(0.2, 0))


def with_training(spec, **changes):
    return replace(spec, training=replace(spec.training, **changes))


def make_engine(problem):
    trainer = choose(ENGINES, problem.spec, "cpu").load("trainer")
    return trainer(problem, spread_state(problem), Context())


def losses_at_rest(spec, epochs, **training):
    """Estimates of the loss at one set of parameters, which a rate of zero keeps still."""
    problem = mean_field_problem(TRAIN, with_training(spec, learning_rate=0.0, **training))
    return make_engine(problem).run(range(epochs))


@pytest.mark.parametrize(
    ("architecture", "sigma", "protocol", "prior"),
    [
        ("linear", None, "standard", None),
        ("1x8", 2.0, "blundell", BY_LAYER),
        ("3x8", 2.0, "standard", None),
        ("3x8", None, "thesis", BY_LAYER),
        ("5-20-3", 2.0, "standard", None),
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


@pytest.mark.parametrize(
    ("architecture", "activation"), [("2x8", "tanh"), ("9-4", "gelu"), ("4-9", "silu")]
)
def test_other_activations_agree_with_pyro(architecture, activation):
    spec = make_spec(architecture, 1.0, activation=activation)
    ours, theirs = (losses_at_rest(spec, 60, engine=engine) for engine in ("auto", "pyro"))
    assert abs(ours.mean() - theirs.mean()) < 4 * np.hypot(stats.sem(ours), stats.sem(theirs))


@pytest.mark.parametrize("sigma", [0.7, None])
def test_native_and_torch_take_the_same_steps_where_the_loss_is_exact(sigma):
    states = []
    for engine in ("native", "torch"):
        training = {"engine": engine, "batch_size": 150, "epochs": 20}
        problem = mean_field_problem(
            TRAIN, make_spec("1x20", sigma, prior=BY_LAYER, training=training)
        )
        trainer = make_engine(problem)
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
    problem = mean_field_problem(TRAIN, make_spec(), protocol)
    assert_allclose(problem.kl_weights().T, [weights, sigma])


def sample(engine, architecture, log_sd, draws, activation="relu"):
    """The network, its posterior, and what the engine's sampler draws for five rows."""
    spec = make_spec(architecture, activation=activation, training={"engine": engine})
    problem = mean_field_problem(TRAIN, spec)
    parameters = spread_state(problem)["parameters"]
    if log_sd is not None:
        parameters[1] = log_sd
    sampler = choose(ENGINES, spec, "cpu").load("sampler")(problem.network, parameters, Context())
    return problem.network, parameters[:, :-1], sampler(TRAIN.x[:5], draws, 0)


@pytest.mark.parametrize("architecture", ["linear", "1x20", "3x8", "64-32", "5-70-3", "130-7-65"])
@pytest.mark.parametrize(
    ("engine", "activation"), [("native", "relu"), ("torch", "relu"), ("torch", "gelu")]
)
def test_without_spread_a_sampler_is_the_networks_forward_pass(engine, activation, architecture):
    network, posterior, (means, variances) = sample(
        engine, architecture, ABSENT_LOG_SD, 2, activation
    )
    expected = evaluator(network, posterior[:1], Context())(TRAIN.x[:5])[0, :, 0]
    assert_allclose(means, np.broadcast_to(expected, means.shape), atol=1e-5)
    assert_allclose(variances, 0, atol=1e-6)


@pytest.mark.parametrize("architecture", ["64-32", "5-70-3"])
@pytest.mark.parametrize("engine", ["native", "torch"])
def test_unequal_widths_have_the_moments_of_sampled_weights(engine, architecture):
    network, (mean, log_sd), (means, variances) = sample(engine, architecture, None, 4000)
    drawn = np.random.default_rng(0).normal(mean, np.exp(log_sd), (4000, len(mean)))
    f = evaluator(network, drawn, Context())(TRAIN.x[:5])[..., 0]
    assert_allclose((means.mean(axis=0) - f.mean(axis=0)) / f.std(axis=0), 0, atol=0.07)
    assert_allclose(np.sqrt(means.var(axis=0) + variances.mean(axis=0)), f.std(axis=0), rtol=0.07)
