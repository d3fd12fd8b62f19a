"""The network's predictive moments in PyTorch, for any device and activation."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from bnnbench.core.specs import RunSpec
from bnnbench.engines.mean_field.problem import VARIANCE_FLOOR
from bnnbench.methods.interface import Context
from bnnbench.models.torch_tools import (
    ACTIVATIONS,
    affine,
    derived_seed,
    open_device,
    split_layers,
    to_numpy,
)

Moments = tuple[torch.Tensor, torch.Tensor]
_ACTIVATIONS_AT_ONCE = 2**21  # bounds the memory of prediction
_PREDICTION_STREAM = 2**32  # past any epoch's number


def relu_moments(mean: torch.Tensor, variance: torch.Tensor) -> Moments:
    """E[h] and Var[h] for h = relu(N(mean, variance)), in a form that does not cancel."""
    sd = (variance + VARIANCE_FLOOR).sqrt()
    positive = mean > 0
    z = torch.where(positive, mean, -mean) / sd
    tail = 0.5 * torch.erfc(z / math.sqrt(2))
    r = torch.exp(-0.5 * z * z) / math.sqrt(2 * math.pi) - z * tail
    return mean.relu() + sd * r, variance * (torch.where(positive, 1 - tail, tail) - r * (z + r))


@dataclass(frozen=True)
class Model:
    spec: RunSpec
    inputs: int

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return self.spec.architecture.layer_shapes(self.inputs)

    @property
    def sampled_layers(self) -> int:
        """Only ReLU has the closed form that spares the last hidden layer its sample."""
        return max(self.spec.architecture.depth - (self.spec.activation == "relu"), 0)

    def noise_shape(self, draws: int, rows: int) -> tuple[int, ...]:
        return self.sampled_layers, draws, rows, self.spec.architecture.width

    def moments(self, weights: torch.Tensor, x: torch.Tensor, noise: torch.Tensor) -> Moments:
        """The output's mean and variance, each (draws or 1, rows), by local reparameterisation."""
        means = split_layers(weights[0], self.shapes)
        variances = split_layers((2 * weights[1]).exp(), self.shapes)
        h, spread = x[None], None
        for layer in range(self.spec.architecture.depth):
            mean, variance = affine(h, means[layer]), affine(h * h, variances[layer])
            if layer < self.sampled_layers:
                sample = torch.addcmul(mean, (variance + VARIANCE_FLOOR).sqrt(), noise[layer])
                h = ACTIVATIONS[self.spec.activation](sample)
            else:
                h, spread = relu_moments(mean, variance)
        variance = affine(h * h, variances[-1])
        if spread is not None:
            variance = variance + spread @ (variances[-1] + means[-1] ** 2)[:-1]
        return affine(h, means[-1])[..., 0], variance[..., 0]

    def outputs(self, weights: torch.Tensor, x: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
        """The output, (draws, rows), under one sample of all the weights for each draw."""
        *hidden, last = split_layers(weights[0] + weights[1].exp() * noise, self.shapes)
        for layer in hidden:
            x = ACTIVATIONS[self.spec.activation](affine(x, layer))
        return affine(x, last)[..., 0]


class TorchSampler:
    """Draws the output's mean and variance, given a sample of the earlier layers."""

    def __init__(self, model: Model, parameters: np.ndarray, context: Context) -> None:
        self._model, self._device = model, open_device(context)
        self._weights = torch.tensor(parameters[:, :-1], device=self._device)

    def __call__(self, x: np.ndarray, draws: int, first_row: int) -> np.ndarray:
        model, device = self._model, self._device
        seed = derived_seed(model.spec.seed, _PREDICTION_STREAM, first_row)
        generator = torch.Generator(device).manual_seed(seed)
        inputs = torch.tensor(x, dtype=torch.float32, device=device)
        draws = draws if model.sampled_layers else 1
        group = max(1, _ACTIVATIONS_AT_ONCE // (len(x) * max(model.spec.architecture.width, 1)))
        out = torch.empty(2, draws, len(x), device=device)
        for part in out.split(group, dim=1):
            shape = model.noise_shape(part.shape[1], len(x))
            noise = torch.randn(shape, generator=generator, device=device)
            part.copy_(torch.stack(model.moments(self._weights, inputs, noise)))
        return to_numpy(out)
