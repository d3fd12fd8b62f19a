"""A user's module as a function of one vector, against the module itself."""

import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_equal

from bnnbench.core.context import Context, seeded
from bnnbench.core.errors import UserCodeError
from bnnbench.core.specs import Architecture, LayerPrior, Prior
from bnnbench.models.evaluation import evaluator
from bnnbench.models.networks import Network
from bnnbench.models.torch_networks import outputs
from tests.helpers import linear_data, on_gpu
from tests.models import modules
from tests.models.modules import own

X = linear_data(rows=9).x.astype(np.float32)
PRIOR = Prior(LayerPrior(6, 0.5, True), LayerPrior(2, 0.1), LayerPrior(3, 0.25))


def network_of(name, **params):
    return Network(own(name, **params), "relu", (3,), outputs=2, prior=PRIOR, seed=4)


def drawn(network):
    """Two networks' parameters. Biases that do not exist get values too, which must not count."""
    return np.random.default_rng(0).normal(size=(2, network.weight_count)).astype(np.float32)


def test_a_sequential_perceptron_is_the_built_in_one():
    theirs = network_of("perceptron")
    ours = replace(theirs, architecture=Architecture.parse("6-4"), activation="tanh")
    assert theirs.layers == ours.layers
    assert_equal(theirs.prior_variances(), ours.prior_variances())
    found, expected = (evaluator(n, drawn(ours), Context())(X) for n in (theirs, ours))
    assert_allclose(found, expected, atol=1e-5)


def give(module, pieces):
    """Set the module's trainable tensors from its layers' matrices."""
    for part in module.modules():
        if isinstance(part, torch.nn.LayerNorm):
            part.weight += next(pieces)[0]
            part.bias += next(pieces)[0]
        elif hasattr(part, "weight") and part.weight.requires_grad:
            matrix = next(pieces)
            part.weight.copy_(matrix[:-1].T.reshape(part.weight.shape))
            if part.bias is not None:
                part.bias.copy_(matrix[-1])
    assert next(pieces, None) is None


NAMES = ["normalised", "without_biases", "frozen", "residual", "convolutional"]


@pytest.mark.parametrize(("name", "device"), [*((n, "cpu") for n in NAMES), *map(on_gpu, NAMES)])
@torch.no_grad()
def test_the_outputs_are_the_modules_with_those_weights(name, device):
    network = network_of(name)
    found = evaluator(network, drawn(network), Context(device))(X)
    for vector, f in zip(torch.tensor(drawn(network)), found, strict=True):
        with seeded(network.seed):
            module = getattr(modules, name)(3, 2).eval()
        give(module, iter(network.split(vector)))
        assert_allclose(f, module(torch.tensor(X)), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "variances"),
    [
        ("normalised", [2] * 15 + [0.5] * 5 + [0.1] * 10 + [3] * 10 + [0.25] * 2),
        ("without_biases", [2] * 15 + [0] * 5 + [3] * 10 + [0.25] * 2),
        ("frozen", [3] * 10 + [0.25] * 2),
        ("convolutional", [3] * 8 + [0.5] * 4 + [3] * 16 + [0.25] * 2),
    ],
)
def test_the_prior_covers_what_is_trained(name, variances):
    assert_equal(network_of(name).prior_variances(), variances)


def test_frozen_weights_follow_the_seed_and_leave_the_global_generator_alone():
    before, network = torch.get_rng_state(), network_of("frozen")
    first, other = (
        evaluator(replace(network, seed=seed), drawn(network), Context())(X) for seed in (11, 12)
    )
    assert not np.allclose(first, other)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("kind", ["LSTM", "GRU", "RNN"])
def test_recurrent_layers_run_without_cudnn_or_dropout(kind, monkeypatch):
    """The kernel stands in for CUDA's, which takes cuDNN if it may and then cannot go back."""
    name, calls = {"RNN": "rnn_tanh"}.get(kind, kind.lower()), []

    def kernel(*arguments):
        calls.append(torch.backends.cudnn.enabled)
        return getattr(torch, name)(*arguments)

    monkeypatch.setitem(vars(torch._VF), name, kernel)
    network = network_of("recurrent", kind=kind)
    first, second = evaluator(network, drawn(network)[[0, 0]], Context())(X)
    assert_equal(first, second)
    assert calls == [False, False] and torch.backends.cudnn.enabled


def test_a_recurrent_layer_keeps_nothing_of_the_last_pass():
    network = network_of("recurrent")
    weights = torch.tensor(drawn(network)[:1], requires_grad=True)
    outputs(network, weights, torch.tensor(X)[None])
    kept = weakref.ref(weights)
    del weights
    assert kept() is None


def test_params_reach_the_function():
    assert network_of("residual", width=3).shapes == [(4, 3), (1, 3), (1, 3), (4, 3), (4, 2)]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("batch_normalised", "batch normalisation.*LayerNorm"),
        ("all_frozen", "no parameters to train"),
        ("too_wide", r"here \(9, 2\), not \(9, 3\)"),
        ("not_a_module", "must return a torch.nn.Module, not list"),
    ],
)
def test_an_unsuitable_network_is_refused_by_name(name, message):
    with pytest.raises(UserCodeError, match=f"modules.py:{name} failed: .*{message}"):
        network = network_of(name)
        evaluator(network, drawn(network), Context())(X)
