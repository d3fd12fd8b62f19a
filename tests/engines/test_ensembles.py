"""The ensembles' engines against autograd, and against each other."""

import weakref
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_equal
from scipy.special import log_softmax

import bnnbench
from bnnbench.compiling.simd import LANES
from bnnbench.core.context import Context
from bnnbench.core.splits import Split
from bnnbench.engines.choice import choose
from bnnbench.engines.compiled.ensembles.engine import NativeEnsemble
from bnnbench.engines.compiled.ensembles.one_layer import STRIP
from bnnbench.engines.compiled.perceptron.layout import ACTIVATIONS_AT, ROWS
from bnnbench.engines.compiled.perceptron.tiles import TILE
from bnnbench.engines.ensembles import ENGINES, one_at_a_time
from bnnbench.engines.ensembles.problem import ADAM_BETAS
from bnnbench.engines.ensembles.torch_engine import TorchEnsemble
from bnnbench.methods.registry import runner_for
from bnnbench.models.evaluation import evaluator
from bnnbench.models.likelihoods import Heteroscedastic
from tests.engines.cases import (
    METHODS,
    classifier_problem,
    classifier_spec,
    ensemble_spec,
    make_problem,
    problem_of,
)
from tests.helpers import (
    linear_data,
)
from tests.models.modules import TORCH_ACTIVATIONS, own


def make_engine(name, problem, state=None, device="cpu"):
    state = state or problem.initial_state()
    if name == "native":
        return NativeEnsemble(problem, state, Context())
    return TorchEnsemble(problem, state, Context(device))


def last_uniforms(engine):
    """Return a one-layer engine's last draws for dropout, as (unit, row)."""
    tiles = engine._strip.uniforms[:, : STRIP * TILE].reshape(-1, STRIP // LANES, TILE, LANES)
    return tiles.transpose(0, 2, 1, 3).reshape(-1, STRIP)


def last_kept(engine):
    """Return the factors of the last block and network, as (unit, row) for each layer."""
    layers = np.split(engine._net.kept, engine._net.levels[2:, ACTIVATIONS_AT])
    return [np.hstack(layer.reshape(-1, ROWS, LANES)).T for layer in layers if layer.size]


def reference(problem, parameters, rows, uniforms):
    """Return the loss of the batch `rows` and its gradient, one network at a time in float64."""
    parameters = torch.tensor(parameters, dtype=torch.float64, requires_grad=True)
    exists, shapes = torch.tensor(problem.is_weight), problem.network.shapes
    distances = parameters - torch.tensor(problem.anchors())
    loss = len(rows) * (torch.tensor(problem.penalties()) * distances**2).sum()
    for flat, rate, offset in zip(parameters, problem.rates, problem.row_offsets(), strict=True):
        own = (rows + offset) % len(problem.y)
        h, y = torch.tensor(problem.x[own]), torch.tensor(problem.y[own])
        for index, piece in enumerate((flat * exists).split([n * m for n, m in shapes])):
            if index:
                h = TORCH_ACTIVATIONS[problem.spec.activation](h)
            if index and rate:
                h = h * torch.tensor(rate < uniforms[index - 1][: h.shape[1]].T) / (1 - rate)
            layer = piece.view(shapes[index])
            h = h @ layer[:-1] + layer[-1]
        if h.shape[1] == 2:
            variance = h[:, 1].exp().log1p() + problem.likelihood.floor
            misfits = torch.nn.GaussianNLLLoss(reduction="none")(h[:, 0], y, variance)
            loss = loss + misfits @ variance.detach() ** problem.likelihood.beta
        else:
            loss = loss + torch.nn.MSELoss(reduction="sum")(h[:, 0], y)
    return loss.item(), torch.autograd.grad(loss, parameters)[0].numpy()


def assert_first_step_matches_autograd(name, problem, state=None):
    """The batch is all rows, and Adam's first moment after one step is a share of its gradient."""
    state = state or problem.initial_state()
    engine = make_engine(name, problem, state)
    (loss,) = engine.run(range(1))
    rows, width = len(problem.y), problem.spec.architecture.width
    if name == "torch":
        order, uniforms = engine.order[0].numpy(), engine.noise.numpy()
    elif engine._strip:
        order, uniforms = engine._job.order, last_uniforms(engine)[None, :width, :rows]
    else:
        order, uniforms = engine._job.order, [kept[:, :rows] for kept in last_kept(engine)]
    expected_loss, expected = reference(problem, state["parameters"], order, uniforms)
    gradient = engine.state()["first_moment"] / (1 - ADAM_BETAS[0])
    assert loss == pytest.approx(expected_loss, rel=1e-5)
    assert_allclose(gradient, expected, rtol=1e-4, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("name", ["native", "torch"])
@pytest.mark.parametrize("method", METHODS)
def test_gradients_match_autograd(name, method):
    spec = ensemble_spec(method, training={"batch_size": 150})
    assert_first_step_matches_autograd(name, make_problem(spec))


@pytest.mark.parametrize("method", ["anchored", "deep-ensemble"])
@pytest.mark.parametrize(
    ("rows", "inputs", "width"),
    [(1, 1, 1), (17, 2, 16), (256, 13, 50), (601, 4, 33), (70, 37, 130)],
)
def test_native_gradients_at_the_edges_of_vectors_and_tiles(method, rows, inputs, width):
    spec = ensemble_spec(method, f"1x{width}", prior=None, training={"batch_size": rows})
    assert_first_step_matches_autograd("native", make_problem(spec, rows, inputs))


@pytest.mark.parametrize("method", ["anchored", "regularized", "unconstrained", "deep-ensemble"])
@pytest.mark.parametrize(
    ("architecture", "rows", "inputs"),
    [
        ("linear", 1, 1),
        ("linear", 65, 37),
        ("2x1", 7, 2),
        ("3x64", 128, 16),
        ("70-33-129-5", 101, 67),
    ],
)
def test_deep_native_gradients_on_ragged_sizes(method, architecture, rows, inputs):
    spec = ensemble_spec(method, architecture, training={"batch_size": rows})
    assert_first_step_matches_autograd("native", make_problem(spec, rows, inputs))


@pytest.mark.parametrize("activation", TORCH_ACTIVATIONS)
@pytest.mark.parametrize(("method", "rate"), [("anchored", 0.0), ("dropout", 0.3)])
@pytest.mark.parametrize("architecture", ["1x20", "40-70-17"])
def test_native_gradients_of_each_activation(architecture, method, rate, activation):
    spec = ensemble_spec(method, architecture, activation=activation)
    assert_first_step_matches_autograd("native", problem_of(spec, linear_data(53), rates=[rate]))


@pytest.mark.parametrize("name", ["native", "torch"])
@pytest.mark.parametrize("architecture", ["1x12", "20-7"])
@pytest.mark.parametrize(("floor", "beta"), [(0.3, 0), (1e-6, 0.5), (0.3, 1)])
def test_gradients_with_a_floor_and_beta(name, architecture, floor, beta):
    problem = make_problem(ensemble_spec("anchored", architecture, training={"batch_size": 150}))
    assert_first_step_matches_autograd(
        name, replace(problem, likelihood=Heteroscedastic(floor, beta))
    )


@pytest.mark.parametrize("raw_variance", [-100, -13, 30])
@pytest.mark.parametrize(("architecture", "beta"), [("1x12", 0), ("2x12", 0), ("2x12", 0.5)])
def test_native_gradients_at_extreme_variances(architecture, beta, raw_variance):
    spec = ensemble_spec("deep-ensemble", architecture, beta=beta, training={"batch_size": 150})
    problem = make_problem(spec)
    state = problem.initial_state()
    state["parameters"][:, -1] = raw_variance
    assert_first_step_matches_autograd("native", problem, state)


@pytest.mark.parametrize("activation", TORCH_ACTIVATIONS)
@pytest.mark.parametrize("method", ["anchored", "dropout"])
@pytest.mark.parametrize("architecture", ["3x6", "5-70-3"])
def test_deep_torch_gradients(architecture, method, activation):
    spec = ensemble_spec(method, architecture, activation=activation, training={"batch_size": 150})
    assert_first_step_matches_autograd("torch", make_problem(spec))


@pytest.mark.parametrize("method", ["anchored", "deep-ensemble"])
@pytest.mark.parametrize(
    ("architecture", "activation", "batch_size"),
    [("1x12", "relu", 32), ("20-7-18", "relu", 32), ("20-7-18", "sigmoid", 70)],
)
def test_engines_agree_on_the_same_batches(
    method, architecture, activation, batch_size, monkeypatch
):
    training = {"epochs": 5, "decay_rate": 0.5, "batch_size": batch_size}
    problem = make_problem(
        ensemble_spec(method, architecture, activation=activation, training=training)
    )
    native, eager = make_engine("native", problem), make_engine("torch", problem)
    monkeypatch.setattr(torch, "randperm", lambda *_, **__: torch.tensor(native._job.order))
    for epoch in range(5):
        assert_allclose(*(e.run(range(epoch, epoch + 1)) for e in (native, eager)), rtol=1e-4)
    assert_allclose(native.state()["parameters"], eager.state()["parameters"], atol=1e-4)


def test_native_dropout_draws_are_uniform_and_fresh():
    spec = ensemble_spec("dropout", "1x50", training={"batch_size": 256})
    engine, draws = make_engine("native", make_problem(spec, rows=256)), []
    for epoch in range(2):
        engine.run(range(epoch, epoch + 1))
        draws.append(last_uniforms(engine).copy())
    levels = np.linspace(0, 1, 11)
    assert_allclose(np.quantile(draws, levels), levels, atol=0.015)
    assert len(np.unique(draws)) > 0.99 * np.size(draws)


def test_deep_dropout_keeps_its_rate_and_is_fresh_for_each_layer_block_and_epoch():
    draws = []
    for rows, epoch in [(ROWS, 0), (ROWS, 1), (2 * ROWS, 0)]:
        spec = ensemble_spec("dropout", "2x64", training={"batch_size": rows})
        engine = make_engine("native", problem_of(spec, linear_data(rows), rates=[0.2]))
        engine.run(range(epoch, epoch + 1))
        draws += [layer.ravel() for layer in last_kept(engine)]
    assert_equal(np.unique(draws), [0, 1.25])
    assert_allclose(np.mean(draws, axis=1), 1, atol=0.04)
    assert_allclose(np.corrcoef(draws), np.eye(len(draws)), atol=0.07)


@pytest.mark.parametrize("method", ["anchored", "dropout"])
def test_deep_networks_share_room_but_end_as_they_would_alone(method):
    problem = make_problem(ensemble_spec(method, "20-7", activation="sigmoid"))
    together = make_engine("native", problem)
    alone = one_at_a_time.OneAtATime(
        problem, problem.initial_state(), partial(make_engine, "native")
    )
    assert_allclose(together.run(range(3)), alone.run(range(3)), rtol=1e-12)
    assert_equal(together.state(), alone.state())


def test_a_relu_does_not_hide_a_weight_that_is_not_a_number():
    problem = make_problem(ensemble_spec("unconstrained", "2x8"))
    state = problem.initial_state()
    state["parameters"][0, 0] = np.nan
    assert np.isnan(make_engine("native", problem, state).run(range(1))).all()


@pytest.mark.parametrize(
    ("name", "method", "architecture", "activation"),
    [
        ("native", "dropout", "1x12", "relu"),
        ("torch", "dropout", "1x12", "relu"),
        ("native", "dropout", "20-7-18", "relu"),
        ("native", "anchored", "20-7-18", "sigmoid"),
        ("native", "deep-ensemble", "3x64", "relu"),
    ],
)
def test_cutting_a_run_changes_nothing(name, method, architecture, activation):
    problem = make_problem(ensemble_spec(method, architecture, activation=activation))
    whole, first = make_engine(name, problem), make_engine(name, problem)
    losses, early = whole.run(range(4)), first.run(range(1))
    second = make_engine(name, problem, first.state())
    assert_equal(np.concatenate([early, second.run(range(1, 4))]), losses)
    assert_equal(second.state(), whole.state())


REPLAYED = [
    *((method, "2x8") for method in METHODS),
    ("dropout", "5-70-3"),
    ("anchored", own("residual")),
    ("deep-ensemble", own("frozen")),
]


@pytest.mark.parametrize(("method", "architecture"), REPLAYED, ids=str)
def test_a_step_never_reads_from_the_device(method, architecture):
    """Meta tensors hold no values, so whatever would stall or break a CUDA graph raises."""
    engine = make_engine("torch", make_problem(ensemble_spec(method, architecture)), device="meta")
    engine.step()
    assert engine.parameters.is_meta


def test_auto_picks_native_only_where_it_applies():
    def engine_name(spec, device="cpu"):
        return choose(ENGINES, spec, device).name

    spec = ensemble_spec("anchored")
    assert engine_name(spec) == "native"
    assert engine_name(spec, "cuda") == "torch"
    assert engine_name(replace(spec, activation="erf")) == "native"
    assert engine_name(ensemble_spec("anchored", "linear")) == "native"
    assert engine_name(ensemble_spec("anchored", "2x8"), "cuda") == "torch"
    assert engine_name(classifier_spec("1x8")) == "torch"
    forced = ensemble_spec("anchored", own("residual"), training={"engine": "native"})
    assert "and a perceptron" in runner_for(forced).objection(forced)


@pytest.mark.parametrize("method", METHODS)
def test_one_layer_of_relus_keeps_its_own_kernels(method):
    assert make_engine("native", make_problem(ensemble_spec(method)))._strip


@pytest.mark.gpu
@pytest.mark.parametrize(("method", "architecture"), REPLAYED, ids=str)
def test_a_cuda_graph_trains_as_eager_steps_do(method, architecture):
    problem = make_problem(ensemble_spec(method, architecture))
    replayed, eager = (make_engine("torch", problem, device="cuda") for _ in range(2))
    eager.compiled_step = lambda: eager.step
    assert_allclose(replayed.run(range(4)), eager.run(range(4)), rtol=1e-4)
    assert replayed.replay and not eager.replay


@pytest.mark.gpu
@pytest.mark.parametrize("method", ["anchored", "deep-ensemble"])
@pytest.mark.parametrize("architecture", ["2x8", own("residual")], ids=str)
def test_cuda_trains_as_the_cpu_does(architecture, method):
    problem = make_problem(ensemble_spec(method, architecture, training={"batch_size": 150}))
    cuda, cpu = (make_engine("torch", problem, device=device) for device in ("cuda", "cpu"))
    assert_allclose(cuda.run(range(4)), cpu.run(range(4)), rtol=1e-3)


@pytest.mark.parametrize("name", ["anchored", "regularized", "unconstrained"])
def test_the_loss_is_cross_entropy_plus_the_penalty(name):
    spec = classifier_spec("linear", method=name)
    problem = classifier_problem(spec)
    state = problem.initial_state()
    expected = 0
    for flat, anchor in zip(state["parameters"], problem.anchors(), strict=True):
        logits = problem.x @ flat[:-8].reshape(784, 8) + flat[-8:]
        expected -= log_softmax(logits, axis=1)[np.arange(6), problem.y].sum()
        penalty = np.sum((flat - anchor) ** 2 / (2 * problem.network.prior_variances()))
        expected += penalty * (name != "unconstrained")
        assert anchor.any() == (name == "anchored")
    assert TorchEnsemble(problem, state, Context()).run(range(1))[0] == pytest.approx(
        expected, 1e-5
    )


def test_an_engine_frees_its_tensors_without_the_cycle_collector():
    problem = classifier_problem(classifier_spec("2x8"))
    engine = TorchEnsemble(problem, problem.initial_state(), Context())
    engine.run(range(1))
    parameters = weakref.ref(engine.parameters)
    del engine
    assert parameters() is None


def test_only_large_ensembles_take_turns():
    assert one_at_a_time.fits_batched(classifier_problem(classifier_spec("3x100", members=10)))
    assert not one_at_a_time.fits_batched(classifier_problem(classifier_spec("convnet", members=5)))


@pytest.mark.parametrize("network", ["2x8", "textnet", "convnet"])
def test_a_classifiers_step_never_waits_for_the_device(network):
    problem = classifier_problem(classifier_spec(network, members=1))
    engine = TorchEnsemble(problem, problem.initial_state(), Context("meta"))
    engine.step()
    assert engine.parameters.is_meta


@pytest.mark.parametrize("method", ["unconstrained", "deep-ensemble"])
def test_the_native_forward_pass_is_the_networks(method):
    """With one row and no penalty, the loss is a function of that row's outputs."""
    spec = ensemble_spec(method, "1x33", members=1, prior=None)
    for x, y in zip(*linear_data(5), strict=True):
        problem = problem_of(spec, Split(x[None], y[None]))
        outputs = evaluator(problem.network, problem.initial_state()["parameters"], Context())
        f, target = torch.tensor(outputs(problem.x)).mT, torch.tensor(problem.y)[None]
        expected = problem.likelihood.misfit(f, target).item()
        assert make_engine("native", problem).run(range(1))[0] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("architecture", ["1x16", "2x16"])
def test_the_native_engine_classifies_as_the_torch_engine_does(architecture):
    x = np.random.default_rng(0).normal(size=(60, 3))
    labels, training = np.digitize(x[:, 0] + x[:, 1] ** 2, [0, 1]), {"epochs": 40, "batch_size": 60}
    native, eager = (
        bnnbench.Classifier(
            "anchored", {"architectures": architecture, "training": training | {"engine": engine}}
        )
        .fit(x, labels)
        .predict_proba(x)
        for engine in ("native", "torch")
    )
    np.testing.assert_allclose(native, eager, atol=2e-3)
