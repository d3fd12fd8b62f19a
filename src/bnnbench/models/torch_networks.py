"""Several networks of one architecture as one computation.

`parameters` is (networks, weights), laid out as `shapes` has them, and `x` is (networks, rows,
inputs). Activations are (networks, units, rows), so that a dense layer is one batched product.
"""

from collections.abc import Callable

import torch
from torch.nn import functional

from bnnbench.core.specs import RunSpec
from bnnbench.models.networks import BLOCKS, KERNEL, input_shape, layer_shapes
from bnnbench.models.torch_tools import ACTIVATIONS

Weights = tuple[torch.Tensor, torch.Tensor]  # (networks, fan-in, fan-out), (networks, fan-out)
Activation = Callable[[torch.Tensor], torch.Tensor]


def _dense(h: torch.Tensor, layer: Weights) -> torch.Tensor:
    weights, biases = layer
    return torch.baddbmm(biases.unsqueeze(2), weights.mT, h)


def _image_features(
    images: torch.Tensor, layers: list[Weights], activation: Activation
) -> torch.Tensor:
    """Each network is one group of a grouped convolution."""
    networks, remaining = len(images), iter(layers)
    h = images.transpose(0, 1).flatten(1, 2)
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
    """Each filter's largest response over a text.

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
    return activation(z).mT  # every activation rises, so it may come after the pool


def outputs(
    spec: RunSpec,
    parameters: torch.Tensor,
    x: torch.Tensor,
    drop: Callable[[torch.Tensor, int], torch.Tensor] = lambda h, layer: h,
) -> torch.Tensor:
    """(networks, outputs, rows). `drop` thins the activations of each dense hidden layer."""
    shapes, activation = layer_shapes(spec, x.shape[2]), ACTIVATIONS[spec.activation]
    pieces = parameters.split([size for n, m in shapes for size in ((n - 1) * m, m)], dim=1)
    layers = [
        (weights.unflatten(1, (-1, biases.shape[1])), biases)
        for weights, biases in zip(pieces[::2], pieces[1::2], strict=True)
    ]
    h = x.mT
    if spec.architecture.name == "convnet":
        h = _image_features(x.unflatten(2, input_shape(spec)), layers[:-2], activation)
    elif spec.architecture.name == "textnet":
        h = _text_features(x, layers[:-2], activation)
    *hidden, last = layers[-2:] if spec.architecture.name else layers
    for index, layer in enumerate(hidden):
        h = drop(activation(_dense(h, layer)), index)
    return _dense(h, last)
