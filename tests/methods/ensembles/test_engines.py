from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_equal

from bnnbench.engines.compiled.ensembles.engine import NativeEngine
from bnnbench.engines.ensembles.problem import ADAM_BETAS
from bnnbench.engines.ensembles.torch_engine import TorchEngine
from bnnbench.methods import objections
from bnnbench.methods.ensembles.method import engine_name
from bnnbench.methods.interface import Context
from tests.methods.ensembles.cases import METHODS, ensemble_spec, make_problem


def make_engine(name, problem, state=None, device="cpu"):
    state = state or problem.initial_state()
    if name == "native":
        return NativeEngine(problem, state)
    return TorchEngine(problem, state, Context(device))


def reference(problem, parameters, rows, uniforms):
    """The loss of the batch `rows` and its gradient, one network at a time in float64."""
    parameters = torch.tensor(parameters, dtype=torch.float64, requires_grad=True)
    exists = torch.tensor(problem.is_weight())
    distances = parameters - torch.tensor(problem.anchors())
    loss = len(rows) * (torch.tensor(problem.penalties()) * distances**2).sum()
    for flat, rate, offset in zip(parameters, problem.rates, problem.row_offsets(), strict=True):
        own = (rows + offset) % len(problem.y)
        h, y = torch.tensor(problem.x[own]), torch.tensor(problem.y[own])
        for index, piece in enumerate((flat * exists).split([n * m for n, m in problem.shapes])):
            if index:
                h = getattr(torch, problem.spec.activation)(h)
                h = h * torch.tensor(rate < uniforms[index - 1].T) / (1 - rate) if rate else h
            layer = piece.view(problem.shapes[index])
            h = h @ layer[:-1] + layer[-1]
        if h.shape[1] == 2:
            variance = h[:, 1].exp().log1p() + 1e-6
            loss = loss + torch.nn.GaussianNLLLoss(reduction="sum")(h[:, 0], y, variance)
        else:
            loss = loss + torch.nn.MSELoss(reduction="sum")(h[:, 0], y)
    return loss.item(), torch.autograd.grad(loss, parameters)[0].numpy()


def assert_first_step_matches_autograd(name, problem, state=None):
    """The batch is all rows, and Adam's first moment after one step is a share of its gradient."""
    state = state or problem.initial_state()
    engine = make_engine(name, problem, state)
    (loss,) = engine.run(range(1))
    rows, width = len(problem.y), problem.spec.architecture.width
    if name == "native":
        order, uniforms = engine._task.order, engine._scratch.uniforms[None, :width, :rows]
    else:
        order, uniforms = engine.order[0].numpy(), engine.noise.view(engine._noise_shape).numpy()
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
    ("rows", "inputs", "width"), [(1, 1, 1), (17, 2, 16), (256, 13, 50), (601, 4, 33)]
)
def test_native_gradients_at_the_edges_of_vectors_and_tiles(method, rows, inputs, width):
    spec = ensemble_spec(method, f"1x{width}", prior=None, training={"batch_size": rows})
    assert_first_step_matches_autograd("native", make_problem(spec, rows, inputs))


@pytest.mark.parametrize("raw_variance", [-100, -13, 30])
def test_native_gradients_at_extreme_variances(raw_variance):
    problem = make_problem(ensemble_spec("deep-ensemble", training={"batch_size": 150}))
    state = problem.initial_state()
    state["parameters"][:, -1] = raw_variance
    assert_first_step_matches_autograd("native", problem, state)


@pytest.mark.parametrize("activation", ["relu", "erf", "tanh", "sigmoid"])
@pytest.mark.parametrize("method", ["anchored", "dropout"])
def test_deep_torch_gradients(method, activation):
    spec = ensemble_spec(method, "3x6", activation=activation, training={"batch_size": 150})
    assert_first_step_matches_autograd("torch", make_problem(spec))


@pytest.mark.parametrize("method", ["anchored", "deep-ensemble"])
def test_engines_agree_on_the_same_batches(method, monkeypatch):
    training = {"epochs": 5, "decay_rate": 0.5, "batch_size": 32}
    problem = make_problem(ensemble_spec(method, training=training))
    native, eager = make_engine("native", problem), make_engine("torch", problem)
    monkeypatch.setattr(torch, "randperm", lambda *_, **__: torch.tensor(native._task.order))
    for epoch in range(5):
        assert_allclose(*(e.run(range(epoch, epoch + 1)) for e in (native, eager)), rtol=1e-4)
    assert_allclose(native.state()["parameters"], eager.state()["parameters"], atol=1e-4)


def test_native_dropout_draws_are_uniform_and_fresh():
    spec = ensemble_spec("dropout", "1x50", training={"batch_size": 256})
    engine, draws = make_engine("native", make_problem(spec, rows=256)), []
    for epoch in range(2):
        engine.run(range(epoch, epoch + 1))
        draws.append(engine._scratch.uniforms[:, :256].copy())
    levels = np.linspace(0, 1, 11)
    assert_allclose(np.quantile(draws, levels), levels, atol=0.015)
    assert len(np.unique(draws)) > 0.99 * np.size(draws)


@pytest.mark.parametrize("name", ["native", "torch"])
def test_cutting_a_run_changes_nothing(name):
    problem = make_problem(ensemble_spec("dropout"))
    whole, first = make_engine(name, problem), make_engine(name, problem)
    losses, early = whole.run(range(4)), first.run(range(1))
    second = make_engine(name, problem, first.state())
    assert_equal(np.concatenate([early, second.run(range(1, 4))]), losses)
    assert_equal(second.state(), whole.state())


@pytest.mark.parametrize("method", METHODS)
def test_a_step_never_reads_from_the_device(method):
    """Meta tensors hold no values, so whatever would stall or break a CUDA graph raises."""
    engine = make_engine("torch", make_problem(ensemble_spec(method, "2x8")), device="meta")
    engine.step()
    assert engine.parameters.is_meta


def test_auto_picks_native_only_where_it_applies():
    spec = ensemble_spec("anchored")
    assert engine_name(spec, Context()) == "native"
    assert engine_name(spec, Context("cuda")) == "torch"
    assert engine_name(replace(spec, activation="erf"), Context()) == "torch"
    assert engine_name(ensemble_spec("anchored", "2x8"), Context()) == "torch"
    forced = ensemble_spec("anchored", "2x8", training={"engine": "native"})
    assert "one hidden layer" in objections.ensemble(forced)


@pytest.mark.gpu
@pytest.mark.parametrize("method", METHODS)
def test_a_cuda_graph_trains_as_eager_steps_do(method):
    problem = make_problem(ensemble_spec(method, "2x8"))
    replayed, eager = (make_engine("torch", problem, device="cuda") for _ in range(2))
    eager.compiled_step = lambda: eager.step
    assert_allclose(replayed.run(range(4)), eager.run(range(4)), rtol=1e-4)
    assert replayed.replay and not eager.replay


@pytest.mark.gpu
@pytest.mark.parametrize("method", ["anchored", "deep-ensemble"])
def test_cuda_trains_as_the_cpu_does(method):
    problem = make_problem(ensemble_spec(method, "2x8", training={"batch_size": 150}))
    cuda, cpu = (make_engine("torch", problem, device=device) for device in ("cuda", "cpu"))
    assert_allclose(cuda.run(range(4)), cpu.run(range(4)), rtol=1e-3)
