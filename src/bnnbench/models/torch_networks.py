"""Several networks of one architecture as one computation in PyTorch.

`parameters` is (networks, weights), and `x` is (networks, rows, inputs). Activations are
(networks, units, rows), so that a dense layer is one batched product.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from bnnbench.core.context import Context
from bnnbench.models import user_networks
from bnnbench.models.networks import ACTIVATIONS, BLOCKS, KERNEL, Network
from bnnbench.models.torch_tools import full_precision, open_device, to_numpy

_CHUNK_ACTIVATIONS = 2**23

Weights = tuple[torch.Tensor, torch.Tensor]  # (networks, fan-in, fan-out), (networks, fan-out)
Activation = Callable[[torch.Tensor], torch.Tensor]


def _dense(h: torch.Tensor, layer: Weights) -> torch.Tensor:
    weights, biases = layer
    return torch.baddbmm(biases.unsqueeze(2), weights.mT, h)


def _image_features(
    images: torch.Tensor, layers: list[Weights], activation: Activation
) -> torch.Tensor:
    """Run the convolutions, with each network as one group of a grouped convolution."""
    networks, remaining = len(images), iter(layers)
    # Convolutions and pools are faster with the channels last in memory.
    h = images.transpose(0, 1).flatten(1, 2).contiguous(memory_format=torch.channels_last)
    for index, block in enumerate(BLOCKS):
        h = functional.max_pool2d(h, 2) if index else h
        for channels in block:
            weights, biases = next(remaining)
            kernels = weights.mT.reshape(networks * channels, -1, KERNEL, KERNEL)
            z = functional.conv2d(h, kernels, biases.flatten(), padding=1, groups=networks)
            h = activation(z)
    return h.amax((2, 3)).unflatten(1, (networks, -1)).permute(1, 2, 0)


def _text_features(
    tokens: torch.Tensor, layers: list[Weights], activation: Activation
) -> torch.Tensor:
    """Return each filter's largest response over a text.

    Only the winning window has a gradient, so it is found without autograd and then recomputed.
    That spares the backward pass all the other windows.
    """
    (words, word_biases), (filters, biases) = layers
    networks, rows, length = tokens.shape
    table = (words + word_biases.unsqueeze(1)).flatten(0, 1)
    tokens = tokens + words.shape[1] * torch.arange(networks, device=tokens.device).view(-1, 1, 1)
    windows = tokens.unfold(2, KERNEL, 1)
    with torch.no_grad():
        responses = functional.embedding(windows, table).view(networks, -1, filters.shape[1])
        responses = (responses @ filters).view(networks * rows, 1, length - KERNEL + 1, -1)
        # As a channels-last image, since that is the pooling which is fast on a CPU.
        _, best = functional.adaptive_max_pool2d_with_indices(responses.permute(0, 3, 1, 2), 1)
    winners = windows.gather(2, best.view(networks, rows, -1, 1).expand(-1, -1, -1, KERNEL))
    embedded = table.index_select(0, winners.flatten()).view(*winners.shape[:3], -1)
    z = (embedded * filters.mT.unsqueeze(1)).sum(3) + biases.unsqueeze(1)
    return activation(z).mT  # the pool comes before the activation


def outputs(
    network: Network,
    parameters: torch.Tensor,
    x: torch.Tensor,
    thin: Callable[[torch.Tensor, int], torch.Tensor] | None = None,
) -> torch.Tensor:
    """Return (networks, outputs, rows). `thin` may change each dense layer's activations."""
    if use := network.architecture.use:
        built_for = network.inputs, network.outputs, network.seed, str(x.device), parameters.dtype
        module = user_networks.flattened(use, *built_for)
        return torch.stack(list(map(module, map(network.split, parameters), x))).mT
    sizes = [size for n, m in network.shapes for size in ((n - 1) * m, m)]
    pieces, activation = parameters.split(sizes, dim=1), ACTIVATIONS[network.activation]
    layers = [
        (weights.unflatten(1, (-1, biases.shape[1])), biases)
        for weights, biases in zip(pieces[::2], pieces[1::2], strict=True)
    ]
    h = x.mT
    if network.architecture.name == "convnet":
        h = _image_features(x.unflatten(2, network.input_shape), layers[:-2], activation)
    elif network.architecture.name == "textnet":
        h = _text_features(x, layers[:-2], activation)
    *hidden, last = layers[-2:] if network.architecture.name else layers
    return _dense(network.features(h, hidden, _dense, thin), last)


def as_inputs(x: np.ndarray, device: torch.device, dtype: torch.dtype) -> torch.Tensor:
    """Convert an array to a tensor. Tokens and class labels stay whole numbers."""
    return torch.as_tensor(x, dtype=dtype if x.dtype.kind == "f" else None, device=device)


def chunked_evaluator(
    network: Network, parameters: np.ndarray, context: Context
) -> Callable[[np.ndarray], np.ndarray]:
    """Return `evaluation.evaluator`'s function for any network, in bounded memory."""
    device = open_device(context)
    members = torch.tensor(parameters, device=device).split(1)
    rows = max(1, _CHUNK_ACTIVATIONS // (network.inputs + network.unit_count))

    @torch.no_grad()
    @full_precision()
    def evaluate(x: np.ndarray) -> np.ndarray:
        chunks = as_inputs(x, device, members[0].dtype)[None].split(rows, dim=1)
        every = [torch.cat([outputs(network, each, c) for c in chunks], dim=2) for each in members]
        return to_numpy(torch.cat(every).mT)

    return evaluate


class _BuiltIn(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        sd = torch.tensor(network.fan_in_variances(), dtype=torch.float32).sqrt()
        self.network, self.weights = network, nn.Parameter(torch.randn_like(sd) * sd)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return outputs(self.network, self.weights[None], x[None])[0].T


def as_module(network: Network) -> nn.Module:
    """Return a module from rows to (rows, outputs), with new weights, for a user to train."""
    use = network.architecture.use
    return user_networks.build(use, network.inputs, network.outputs) if use else _BuiltIn(network)
