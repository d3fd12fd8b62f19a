import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from bnnbench.core.context import Context
from bnnbench.core.specs import Architecture, LayerPrior, Prior, Use
from bnnbench.models import curvature, linearised
from bnnbench.models.curvature import WeightCovariance
from bnnbench.models.likelihoods import Categorical, Gaussian
from bnnbench.models.linearised import DenseLinearised, Linearised, linearise
from bnnbench.models.networks import Network
from bnnbench.models.torch_networks import as_inputs, outputs
from tests.helpers import on_gpu
from tests.models.modules import own

PRIOR = Prior(LayerPrior(2, 0.5), LayerPrior(3, 1, per_input=True), LayerPrior(0.3, 4))
X = np.random.default_rng(0).normal(size=(40, 3))


class _Branching(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x if x.isfinite().all() else 0 * x).tanh()


def branching(inputs, outputs):
    return _Branching(inputs, outputs)


class _Sine(torch.autograd.Function):
    @staticmethod
    def forward(ctx, h):
        ctx.save_for_backward(h)
        return h.sin()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, gradient):
        return gradient * ctx.saved_tensors[0].cos()


class _Wavy(torch.nn.Linear):
    def forward(self, x):
        h = super().forward(x)
        return h + _Sine.apply(h)


def once_differentiable(inputs, outputs):
    """Autograd's second derivative of this raises nothing, and is wrong."""
    return _Wavy(inputs, outputs)


def hard_sigmoid(inputs, outputs):
    """PyTorch has no second derivative of this."""
    return torch.nn.Sequential(torch.nn.Linear(inputs, outputs), torch.nn.Hardsigmoid())


def network_of(architecture, count=1, shape=(3,)):
    architecture = Architecture.parse(architecture) if type(architecture) is str else architecture
    return Network(architecture, "tanh", shape, count, PRIOR)


def weights_of(network):
    z = np.random.default_rng(1).standard_normal(network.weight_count)
    return z * np.sqrt(network.fan_in_variances())


def model_of(network, first):
    likelihood = Categorical(network.outputs) if network.outputs > 1 else Gaussian()
    return linearise(network, likelihood, weights_of(network), first, Context())


def differences(network, x, offsets):
    """(offsets, rows, outputs): central differences in float64, in the last weights' prior SDs."""
    sds, size = np.sqrt(network.prior_variances()), offsets.shape[1]
    shifts = 1e-7 * np.pad(offsets, [(0, 0), (len(sds) - size, 0)]) * sds
    rows = as_inputs(x, torch.device("cpu"), torch.float64).expand(len(shifts), -1, -1)
    up, down = (
        outputs(network, torch.tensor(weights_of(network) + s), rows) for s in (shifts, -shifts)
    )
    return ((up - down) / 2e-7).mT.numpy()


def covariance(model, is_full):
    posterior = WeightCovariance(model.curvature(X, is_full), 3.0, 0.7)
    roots = posterior.offsets(np.eye(model.size)).double()
    return posterior, (roots.T @ roots).numpy()


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    "architecture",
    [
        "4-3",
        own("residual"),
        own("convolutional"),
        Architecture(name="b", use=Use(f"{__file__}:branching")),
    ],
    ids=str,
)
def test_a_full_curvature_is_that_of_numerical_jacobians(architecture, count):
    network = network_of(architecture, count)
    model = model_of(network, 0)
    jacobians = differences(network, X, np.eye(model.size))
    p = torch.tensor(model.outputs(X)).softmax(1).numpy()[:, :, None]
    by_outputs = p * np.eye(count) - p * p.mT if count > 1 else p
    found = np.einsum("irc,rcd,jrd->ij", jacobians, by_outputs, jacobians, optimize=True)
    expected = np.linalg.inv(3 * found + 0.7 * np.eye(model.size))
    posterior, ours = covariance(model, is_full=True)
    assert_allclose(ours, expected, atol=1e-4)
    offsets = np.random.default_rng(2).normal(size=(2, model.size))
    changes = model.changes(X, torch.tensor(offsets).float())
    assert_allclose(changes, np.tensordot(offsets, jacobians, 1), atol=1e-4)
    if count == 1:
        rows = jacobians[..., 0].T
        assert_allclose(model.variances(X, posterior), (rows @ expected * rows).sum(1), rtol=1e-3)


@pytest.mark.parametrize("device", ["cpu", on_gpu()])
@pytest.mark.parametrize(
    ("architecture", "needs_jacobians"),
    [
        (own("attending"), False),
        (own("recurrent"), False),
        (own("recurrent", kind="GRU"), False),
        (Architecture(name="o", use=Use(f"{__file__}:once_differentiable")), True),
        (Architecture(name="h", use=Use(f"{__file__}:hard_sigmoid")), True),
    ],
    ids=["attention", "LSTM", "GRU", "once differentiable", "hard sigmoid"],
)
def test_changes_need_no_second_derivative_of_a_fused_kernel(architecture, needs_jacobians, device):
    network = network_of(architecture, 3)
    model = linearise(network, Categorical(3), weights_of(network), 0, Context(device))
    if not needs_jacobians:
        model._jacobians = None  # they take far longer
    offsets = np.random.default_rng(2).normal(size=(2, model.size))
    changes = model.changes(X[:6], torch.tensor(offsets, device=device).float())
    assert_allclose(changes, differences(network, X[:6], offsets), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("largest", [5000, 4])
def test_kronecker_variances_need_no_jacobians_nor_the_rows_at_once(largest, monkeypatch):
    monkeypatch.setattr(curvature, "LARGEST_FACTOR", largest)
    network = network_of("5-3")
    model = DenseLinearised(network, Gaussian(), weights_of(network), 0, Context())
    rows, expected = differences(network, X, np.eye(model.size))[..., 0].T, covariance(model, False)
    monkeypatch.setattr(linearised, "_CHUNK_NUMBERS", 100)
    posterior = covariance(model, False)[0]
    assert any(block.left is None for block in posterior.blocks) == (largest == 4)
    assert_allclose(model.variances(X, posterior), (rows @ expected[1] * rows).sum(1), rtol=1e-3)


def test_any_networks_factors_are_exact_for_a_last_layer():
    network = network_of(own("perceptron"))
    model = model_of(network, 2)
    assert type(model) is Linearised and model.size == 5
    assert_allclose(covariance(model, False)[1], covariance(model, True)[1], atol=1e-5)


def test_sampled_factors_are_near_the_exact_ones(monkeypatch):
    network = network_of(own("normalised"), 3)
    model = model_of(network, 0)
    exact = model._factors(X)
    monkeypatch.setattr(linearised, "_MOST_EXACT_NUMBERS", 0)
    monkeypatch.setattr(linearised, "_PROBES", 600)
    for pair, sampled in zip(exact, model._factors(X), strict=True):
        expected, found = torch.kron(*pair), torch.kron(*sampled)
        assert 0 < (found - expected).norm() < 0.25 * expected.norm()


@pytest.mark.parametrize(("name", "first"), [("textnet", 0), ("textnet", 3), ("convnet", 11)])
def test_the_named_networks_change_as_their_differences_do(name, first):
    random, is_text = np.random.default_rng(0), name == "textnet"
    x = random.integers(50, size=(2, 12)) if is_text else random.random((2, 64))
    network = network_of(name, 2, (12,) if is_text else (1, 8, 8))
    model = model_of(network, first)
    offsets = random.normal(size=(1, model.size))
    expected = differences(network, x, offsets)
    assert_allclose(model.changes(x, torch.tensor(offsets).float()), expected, rtol=0.01)
