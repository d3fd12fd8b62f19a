"""The static step and its replay. All but the `gpu` tests run without a GPU."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
import torch

from bnnbench.core.context import Context
from bnnbench.core.errors import UserCodeError
from bnnbench.engines.mean_field.torch_engine import TorchMeanField
from bnnbench.engines.torch_trainer import checked_replay
from tests.helpers import linear_data, make_spec, mean_field_problem, spread_state
from tests.models.modules import own

SPECS = [
    make_spec("linear", 0.5),
    make_spec("3x8", training={"particles": 3}),
    make_spec("2x8", activation="erf"),
    make_spec("2x8", training={"estimator": "bbb"}),
    make_spec("5-70-3", activation="gelu"),
    make_spec(own("residual"), training={"estimator": "bbb", "particles": 2}),
    make_spec(own("recurrent"), training={"estimator": "bbb"}),
]


def make_engine(spec, device):
    problem = mean_field_problem(linear_data(), spec)
    return TorchMeanField(problem, problem.initial_state(), Context(device))


@pytest.mark.parametrize("spec", SPECS)
def test_a_step_never_waits_for_the_device(spec):
    """A tensor on the meta device has no values, so reading one on the host raises."""
    engine = make_engine(spec, "meta")
    engine.step()
    with pytest.raises(RuntimeError):
        engine.epoch_loss.item()


def test_a_step_keeps_every_tensor_at_its_address():
    engine = make_engine(SPECS[1], "cpu")

    def addresses():
        return {k: v.data_ptr() for k, v in vars(engine).items() if isinstance(v, torch.Tensor)}

    before = addresses()
    engine.run(range(2))
    assert addresses() == before


def refuse(step):
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize(
    ("record", "warning"),
    [
        (lambda step: lambda: step(), None),
        (lambda step: lambda: None, "disagrees with eager steps"),
        (refuse, "could not be captured"),
    ],
)
def test_a_replay_is_used_only_if_it_matches_eager_steps(record, warning, caplog):
    value = torch.ones(3)

    def step():
        value.mul_(2)

    chosen = checked_replay(step, [value], record)
    assert value.tolist() == [1, 1, 1]
    assert (chosen is step) == bool(warning)
    assert warning in caplog.text if warning else not caplog.text


UNCAPTURABLE = make_spec(own("uncapturable"), training={"estimator": "bbb"})


def test_a_users_network_that_cannot_be_captured_trains_eagerly(caplog):
    def record(step):
        with mock.patch("torch.tensor", side_effect=RuntimeError("the stream is capturing")):
            step()

    tried, eager = make_engine(UNCAPTURABLE, "cpu"), make_engine(UNCAPTURABLE, "cpu")
    tried.compiled_step = lambda: checked_replay(tried.step, tried.carried(), record)
    np.testing.assert_equal(tried.run(range(2)), eager.run(range(2)))
    assert "could not be captured" in caplog.text and "modules.py" in caplog.text


@pytest.mark.parametrize("error", [RuntimeError, UserCodeError])
def test_a_step_that_fails_eagerly_is_not_blamed_on_the_graph(error, caplog):
    with pytest.raises(error):
        checked_replay(mock.Mock(side_effect=error), [], refuse)
    assert not caplog.text


def test_a_failed_capture_leaves_the_stream_as_it_was(monkeypatch):
    """PyTorch's own `graph` runs here, around pretend streams."""
    current = ["default"]

    @contextmanager
    def on(stream):
        before, current[0] = current[0], stream
        try:
            yield
        finally:
            current[0] = before

    graph, left_open = mock.Mock(**{"capture_end.side_effect": RuntimeError("invalidated")}), []
    for name in ("Stream", "current_stream", "synchronize", "empty_cache"):
        monkeypatch.setattr(torch.cuda, name, mock.Mock())
    monkeypatch.setattr(torch._C, "_host_emptyCache", mock.Mock(), raising=False)
    monkeypatch.setattr(torch.cuda.graph, "default_capture_stream", None)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: graph)
    # Each block is kept, since a collected one would close itself, as PyTorch's does not.
    monkeypatch.setattr(torch.cuda, "stream", lambda s: left_open.append(on(s)) or left_open[-1])
    checked_replay(lambda: None, [])
    assert graph.capture_end.called and current == ["default"]


@pytest.mark.gpu
def test_training_goes_on_after_a_real_capture_has_failed(caplog):
    tried, eager = make_engine(UNCAPTURABLE, "cuda"), make_engine(UNCAPTURABLE, "cuda")
    eager.compiled_step = lambda: eager.step
    np.testing.assert_equal(tried.run(range(2)), eager.run(range(2)))
    assert "could not be captured" in caplog.text
    assert torch.cuda.current_stream() == torch.cuda.default_stream()


@pytest.mark.gpu
@pytest.mark.parametrize("spec", SPECS)
def test_graph_replay_trains_as_eager_steps_do(spec, caplog):
    replayed, eager = make_engine(spec, "cuda"), make_engine(spec, "cuda")
    eager.compiled_step = lambda: eager.step
    np.testing.assert_allclose(replayed.run(range(4)), eager.run(range(4)), rtol=1e-4)
    assert "eagerly" not in caplog.text


@pytest.mark.gpu
@pytest.mark.parametrize("spec", SPECS)
def test_the_gpu_has_the_gradient_of_the_cpu(spec):
    problem, gradients = mean_field_problem(linear_data(), spec), []
    for device in ("cuda", "cpu"):
        engine = TorchMeanField(problem, spread_state(problem), Context(device))
        engine.noise.copy_(torch.randn(len(engine.noise), generator=torch.manual_seed(0)))
        loss = engine.loss(torch.arange(64, device=device), engine.masks[0])
        gradients.append(torch.autograd.grad(loss, engine.parameters)[0].cpu())
    assert torch.dist(*gradients) < 1e-5 * gradients[1].norm()
