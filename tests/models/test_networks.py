"""Perceptrons in NumPy and in PyTorch, against PyTorch's own layers."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_equal
from torch import nn

from bnnbench.core.context import Context
from bnnbench.core.specs import Architecture, LayerPrior, Prior
from bnnbench.models.evaluation import evaluator
from bnnbench.models.networks import ACTIVATIONS, Network
from bnnbench.models.torch_networks import outputs
from tests.models.modules import TORCH_ACTIVATIONS


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_and_its_slope_are_pytorchs(name):
    z = torch.tensor([-1e4, *np.linspace(-8, 8, 101), 1e4], requires_grad=True, dtype=torch.float64)
    ours, theirs = ACTIVATIONS[name](z), TORCH_ACTIVATIONS[name](z)
    with np.errstate(over="raise"):
        assert_allclose(ACTIVATIONS[name](z.detach().numpy()), theirs.detach(), atol=1e-12)
    assert_allclose(ours.detach(), theirs.detach(), atol=1e-12)
    assert_allclose(*(torch.autograd.grad(h.sum(), z)[0] for h in (ours, theirs)), atol=1e-12)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_keeps_single_precision(name):
    assert ACTIVATIONS[name](np.ones(3, np.float32)).dtype == np.float32


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    ("architecture", "widths"),
    [("linear", []), ("2x8", [8, 8]), ("64-32", [64, 32]), ("5-70-3", [5, 70, 3])],
)
def test_both_forward_passes_are_that_of_linear_layers(architecture, widths, activation):
    torch.manual_seed(0)
    x, vectors, expected = torch.randn(7, 3), [], []
    for _ in range(2):
        layers = [nn.Linear(*shape).requires_grad_(False) for shape in pairwise([3, *widths, 2])]
        h = layers[0](x)
        for layer in layers[1:]:
            h = layer(TORCH_ACTIVATIONS[activation](h))
        expected.append(h.numpy())
        vectors.append(torch.cat([torch.vstack([k.weight.T, k.bias]).flatten() for k in layers]))
    network = Network(Architecture.parse(architecture), activation, (3,), outputs=2)
    parameters = torch.stack(vectors)
    assert_allclose(
        evaluator(network, parameters.numpy(), Context())(x.numpy()), expected, atol=1e-6
    )
    assert_allclose(outputs(network, parameters, x.expand(2, -1, -1)).mT, expected, atol=1e-6)


def test_the_prior_of_each_layer_follows_its_place_and_its_fan_in():
    prior = Prior(LayerPrior(6, 0.5, True), LayerPrior(8, 0, True), LayerPrior(7, 0.25))
    network = Network(Architecture.parse("4-2"), "relu", (3,), prior=prior)
    expected = [2] * 12 + [0.5] * 4 + [2] * 8 + [0] * 2 + [7] * 2 + [0.25]
    assert_equal(network.prior_variances(), expected)
