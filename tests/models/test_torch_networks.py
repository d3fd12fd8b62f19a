"""The networks in PyTorch against PyTorch's own layers."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

from bnnbench.core.context import Context
from bnnbench.core.specs import Architecture, LayerPrior
from bnnbench.models.evaluation import evaluator
from bnnbench.models.networks import Network
from bnnbench.models.torch_networks import as_module, outputs
from tests.engines.cases import CLASSIFIER_PRIOR, classifier_problem, classifier_spec, rows_for
from tests.methods.contract import predict, restore
from tests.models.modules import own


def plain_convnet():
    layers, channels = [nn.Unflatten(1, (3, 32, 32))], 3
    for item in (64, 64, "pool", 128, 128, "pool", 256, 256, 256, "pool", 512, 512, 512):
        if item == "pool":
            layers.append(nn.MaxPool2d(2))
        else:
            layers += [nn.Conv2d(channels, item, 3, padding=1), nn.ReLU()]
            channels = item
    dense = [nn.Linear(512, 2048), nn.ReLU(), nn.Linear(2048, 8)]
    return nn.Sequential(*layers, nn.MaxPool2d(4), nn.Flatten(), *dense)


def plain_textnet(flat, tokens):
    words, offset, filters, biases, *dense = flat.split(
        [100_000, 20, 3000, 50, 10_000, 200, 400, 2]
    )
    embedded = nn.functional.embedding(tokens, words.view(5000, 20)) + offset
    h = nn.functional.conv1d(embedded.mT, filters.view(3, 20, 50).permute(2, 1, 0), biases)
    h = (h.relu().max(dim=2).values @ dense[0].view(50, 200) + dense[1]).relu()
    return h @ dense[2].view(200, 2) + dense[3]


def test_the_convnet_has_the_specified_layers_and_parameter_count():
    spec, plain = classifier_spec("convnet"), plain_convnet()
    problem = classifier_problem(spec, 2)
    assert problem.network.weight_count == sum(p.numel() for p in plain.parameters()) == 8_702_280
    parameters, x = torch.tensor(problem.anchors()), torch.tensor(problem.x)
    with torch.no_grad():
        sizes = [tensor.numel() for tensor in plain.parameters()]
        for tensor, flat in zip(plain.parameters(), parameters[1].split(sizes), strict=True):
            tensor.copy_(flat.view(-1, len(tensor)).T.reshape(tensor.shape))
        found = outputs(problem.network, parameters, torch.stack([1 - x, x]))
        assert_allclose(found[1].T, plain(x), rtol=1e-3, atol=1e-4)


def test_the_textnet_and_its_gradient_match_a_plain_convolution():
    spec = classifier_spec("textnet", prior=replace(CLASSIFIER_PRIOR, first=LayerPrior(1, 0.1)))
    problem = classifier_problem(spec)
    parameters = torch.tensor(problem.anchors(), dtype=torch.float64, requires_grad=True)
    x = torch.tensor(np.stack([problem.x, problem.x[::-1, ::-1]]))
    found = outputs(problem.network, parameters, x).mT
    expected = torch.stack([plain_textnet(*each) for each in zip(parameters, x, strict=True)])
    assert_allclose(found.detach(), expected.detach(), atol=1e-10)
    ours, theirs = (torch.autograd.grad(f.square().sum(), parameters)[0] for f in (found, expected))
    assert_allclose(ours, theirs, atol=1e-9)


@pytest.mark.gpu
@pytest.mark.parametrize("network", ["2x8", "textnet", "convnet"])
def test_cuda_predicts_at_the_precision_of_the_cpu(network):
    spec = classifier_spec(network)
    arrays, x = (
        {"parameters": classifier_problem(spec).initial_state()["parameters"]},
        rows_for(spec, 20).x,
    )
    cuda, cpu = (
        predict(restore(spec, arrays, x.shape[1], device=device), x)["log_probabilities"]
        for device in ("cuda", "cpu")
    )
    assert np.linalg.norm(cuda - cpu) < 2e-5 * np.linalg.norm(cpu)


@pytest.mark.parametrize(
    ("architecture", "count"), [(Architecture.parse("6-4"), 62), (own("residual"), 138)]
)
def test_a_network_as_a_module_starts_anew_and_can_be_trained(architecture, count):
    torch.manual_seed(0)
    network, x = Network(architecture, "tanh", (3,), outputs=2), torch.randn(40, 3)
    module, other = as_module(network).eval(), as_module(network).eval()
    assert sum(tensor.numel() for tensor in module.parameters()) == count
    assert module(x).shape == (40, 2) and not torch.allclose(module(x), other(x))
    optimizer = torch.optim.Adam(module.parameters(), 0.03)
    for _ in range(100):
        optimizer.zero_grad()
        (loss := nn.functional.mse_loss(module(x), x[:, :2])).backward()
        optimizer.step()
    assert loss < 0.05


def test_a_built_in_module_is_its_network_with_weights_scaled_by_fan_in():
    torch.manual_seed(0)
    network, x = Network(Architecture.parse("200-50"), "silu", (30,), outputs=2), torch.randn(5, 30)
    module = as_module(network).requires_grad_(False)
    weights = nn.utils.parameters_to_vector(module.parameters()).numpy()
    assert_allclose(
        module(x), evaluator(network, weights[None], Context())(x.numpy())[0], atol=1e-5
    )
    assert_allclose([m.var() for m in network.split(weights)[:2]], [1 / 31, 1 / 201], rtol=0.1)
