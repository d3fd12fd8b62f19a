"""The static step and its replay. All but the `gpu` tests run without a GPU."""

import numpy as np
import pytest
import torch

from bnnbench.core.context import Context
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
