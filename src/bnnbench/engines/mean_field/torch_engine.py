"""The `torch` engine: any device, network and estimator; a CUDA graph on a GPU."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch

from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Context
from bnnbench.engines.mean_field.problem import (
    HALF_LOG_2PI,
    UNKNOWN_COLUMNS,
    VARIANCE_FLOOR,
    Problem,
    row_keys,
)
from bnnbench.engines.torch_trainer import StaticTrainer
from bnnbench.models.likelihoods import Gaussian
from bnnbench.models.networks import Network, affine
from bnnbench.models.priors import WeightPrior, unknown_priors
from bnnbench.models.torch_networks import outputs
from bnnbench.models.torch_tools import derived_seed, open_device, to_numpy

Moments = tuple[torch.Tensor, torch.Tensor]
Layers = list[torch.Tensor]
_LEAST_SD = 1e-9  # keeps mean / SD² finite in single precision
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


def noise_shape(network: Network, draws: int, rows: int) -> tuple[int, ...]:
    """Only ReLU has the closed form that spares the last hidden layer its sample."""
    sampled = max(network.architecture.depth - (network.activation == "relu"), 0)
    return sampled, draws, rows, network.architecture.width


def _layer_moments(means: Layers, variances: Layers, h: torch.Tensor, layer: int) -> Moments:
    return affine(h, means[layer]), affine(h * h, variances[layer])


def _layer_sample(
    means: Layers, variances: Layers, noise: torch.Tensor, h: torch.Tensor, layer: int
) -> torch.Tensor:
    mean, variance = _layer_moments(means, variances, h, layer)
    sd = (variance + VARIANCE_FLOOR).sqrt()
    return torch.addcmul(mean, sd, noise[layer, ..., : mean.shape[-1]])


def local_moments(
    network: Network, weights: torch.Tensor, x: torch.Tensor, noise: torch.Tensor
) -> Moments:
    """The output's mean and variance, each (draws or 1, rows), by local reparameterisation."""
    means, variances = network.split(weights[0]), network.split((2 * weights[1]).exp())
    sample = partial(_layer_sample, means, variances, noise)
    h, spread = network.features(x[None], range(len(noise)), sample), None
    if len(noise) < network.architecture.depth:
        h, spread = relu_moments(*_layer_moments(means, variances, h, -2))
    # The variance comes first, since autograd's sums, and so their rounding, follow this order.
    variance = affine(h * h, variances[-1])
    if spread is not None:
        variance = variance + spread @ (variances[-1] + means[-1] ** 2)[:-1]
    return affine(h, means[-1])[..., 0], variance[..., 0]


def sampled_outputs(
    network: Network, weights: torch.Tensor, x: torch.Tensor, noise: torch.Tensor
) -> torch.Tensor:
    """The outputs, (draws, outputs, rows), under one sample of the weights a row of `noise`."""
    drawn = weights[0] + weights[1].exp() * noise
    return outputs(network, drawn, x.expand(len(drawn), -1, -1))


def local_outputs(
    network: Network, weights: torch.Tensor, x: torch.Tensor, noise: torch.Tensor
) -> torch.Tensor:
    """The outputs, (draws, outputs, rows), by local reparameterisation of every layer."""
    means, variances = network.split(weights[0]), network.split((2 * weights[1]).exp())
    sample = partial(_layer_sample, means, variances, noise)
    return sample(network.features(x[None], range(len(noise) - 1), sample), -1).mT


def _mean_magnitude(mean: torch.Tensor, sd: torch.Tensor) -> torch.Tensor:
    """E|z| for z ~ N(mean, sd²)."""
    z = mean / sd
    return mean * torch.erf(z / math.sqrt(2)) + sd * math.sqrt(2 / math.pi) * torch.exp(-z * z / 2)


class TorchEngine(StaticTrainer):
    def __init__(self, problem: Problem, state: Arrays, context: Context) -> None:
        spec, schedule, network = problem.spec, problem.schedule, problem.network
        self._network, self._infers_sigma = network, problem.infers_sigma
        self._likelihood: Any = problem.noise_model
        self._is_gaussian = isinstance(self._likelihood, Gaussian)
        # Local reparameterisation needs the layers, which a user's network keeps to itself.
        self._samples_weights = spec.training.estimator == "bbb" or bool(spec.architecture.use)
        particles, rows = spec.training.particles, schedule.batch_size
        if self._samples_weights:
            self._noise_shape: tuple[int, ...] = (particles, network.weight_count)
        elif not self._is_gaussian:
            widest = max(network.architecture.width, network.outputs)
            self._noise_shape = (len(network.layers), particles, rows, widest)
        else:
            self._noise_shape = noise_shape(network, particles, rows)
        priors = unknown_priors(self._likelihood, network.prior).tolist()
        self._unknowns = dict(zip(self._likelihood.unknowns, priors, strict=True))
        # A Gaussian's σ is integrated over, and the other likelihoods' unknowns are sampled.
        for_unknowns = 0 if self._is_gaussian else particles * len(priors)
        self._noise_sizes = [math.prod(self._noise_shape), for_unknowns]
        super().__init__(schedule, state, spec.seed, sum(self._noise_sizes), open_device(context))
        self._x, self._y = self.tensor(problem.x), self.tensor(problem.y)
        self._kl_weights = self.tensor(problem.kl_weights())
        self._precisions = self.tensor(problem.prior_precisions())
        self._exists = self._precisions > 0
        self._kl_constant, self._prior = problem.kl_constant(), WeightPrior(network)

    def _squared_errors(self, weights: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        """An unbiased estimate of E[(y − f)²] for each row."""
        x, y = self._x.index_select(0, rows), self._y.index_select(0, rows)
        noise = self.noise.view(self._noise_shape)
        if self._samples_weights:
            return ((y - sampled_outputs(self._network, weights, x, noise)[:, 0]) ** 2).mean(0)
        mean, variance = local_moments(self._network, weights, x, noise)
        return ((y - mean) ** 2 + variance).mean(0)

    def _log_densities(self, weights: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        """An unbiased estimate of E[log p(y | f)] for each row, under any likelihood."""
        noise, rest = self.noise.split(self._noise_sizes)
        draw = sampled_outputs if self._samples_weights else local_outputs
        f = draw(
            self._network, weights, self._x.index_select(0, rows), noise.view(self._noise_shape)
        )
        drawn = {}
        for (name, (least, *_)), z in zip(self._unknowns.items(), rest.split(len(f)), strict=False):
            mean, log_sd = self.parameters[:, UNKNOWN_COLUMNS[name]]
            drawn[name] = least + (mean + log_sd.exp() * z[:, None]).exp()
        return self._likelihood.log_density(f, self._y.index_select(0, rows), **drawn).mean(0)

    def _weights_kl(self, mean: torch.Tensor, log_sd: torch.Tensor) -> torch.Tensor:
        squares = self._precisions * ((2 * log_sd).exp() + mean * mean)
        if self._prior.family == "gaussian":
            return ((0.5 * (squares - 1) - log_sd) * self._exists).sum() + self._kl_constant
        magnitudes = self._precisions.sqrt() * _mean_magnitude(mean, log_sd.exp() + _LEAST_SD)
        entropy = ((log_sd + 0.5) * self._exists).sum()
        return self._prior.penalty(squares, magnitudes) - entropy + self._kl_constant

    def loss(self, rows: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        count = self._network.weight_count
        weights, unknowns = self.parameters.split([count, self.parameters.shape[1] - count], dim=1)
        weights = torch.where(self._exists, weights, weights.detach())
        for_weights, for_unknowns = self.for_batch(self._kl_weights)
        loss = for_weights * self._weights_kl(*weights)
        for name, (_, shape, rate) in self._unknowns.items():
            a, log_t = unknowns[:, UNKNOWN_COLUMNS[name]]
            t2 = (2 * log_t).exp()
            constant = math.lgamma(shape) - shape * math.log(rate) - 0.5
            kl = rate * (a + 0.5 * t2).exp() - shape * a - log_t - HALF_LOG_2PI + constant
            loss = loss + for_unknowns * kl
        if not self._is_gaussian:
            return loss - mask @ self._log_densities(weights, rows)
        if self._infers_sigma:
            precision = (2 * t2 - 2 * a).exp()
        else:
            a = unknowns[0, 0].detach()
            precision = (-2 * a).exp()
        misfit = self._squared_errors(weights, rows)
        return loss + (mask * (a + HALF_LOG_2PI + 0.5 * precision * misfit)).sum()


class TorchSampler:
    """Draws the output's mean and variance, (2, draws or 1, rows), given a sample of the rest."""

    def __init__(self, network: Network, parameters: np.ndarray, context: Context) -> None:
        self._network, self._device = network, open_device(context)
        self._weights = torch.tensor(parameters[:, :-1], device=self._device)

    def _generator(self, key: int) -> torch.Generator:
        seed = derived_seed(self._network.seed, _PREDICTION_STREAM, key)
        return torch.Generator(self._device).manual_seed(seed)

    def _by_row(self, inputs: torch.Tensor, keys: np.ndarray, draws: int) -> torch.Tensor:
        shape = noise_shape(self._network, draws, 1)
        group, parts = max(1, _ACTIVATIONS_AT_ONCE // math.prod(shape)), []
        for start in range(0, len(keys), group):
            generators = map(self._generator, keys[start : start + group])
            noise = [torch.randn(shape, generator=g, device=self._device) for g in generators]
            rows = inputs[start : start + group]
            moments = local_moments(self._network, self._weights, rows, torch.cat(noise, dim=2))
            parts.append(torch.stack(moments))
        return torch.cat(parts, dim=2)

    def __call__(self, x: np.ndarray, draws: int, first_row: int | None) -> np.ndarray:
        """The noise follows from each row's place, or with no `first_row` from its inputs."""
        network, device = self._network, self._device
        inputs = torch.tensor(x, dtype=torch.float32, device=device)
        if network.architecture.use:  # its layers are its own affair, so all weights are sampled
            generator, out = self._generator(0), torch.zeros(2, draws, len(x), device=device)
            for mean in out[0].split(1):
                noise = torch.randn(1, network.weight_count, generator=generator, device=device)
                mean.copy_(sampled_outputs(network, self._weights, inputs, noise)[:, 0])
            return to_numpy(out)
        is_sampled = noise_shape(network, draws, len(x))[0] > 0
        if first_row is None and is_sampled:
            return to_numpy(self._by_row(inputs, row_keys(x), draws))
        generator, draws = self._generator(first_row or 0), draws if is_sampled else 1
        group = max(1, _ACTIVATIONS_AT_ONCE // (len(x) * max(network.architecture.width, 1)))
        out = torch.empty(2, draws, len(x), device=device)
        for part in out.split(group, dim=1):
            shape = noise_shape(network, part.shape[1], len(x))
            noise = torch.randn(shape, generator=generator, device=device)
            part.copy_(torch.stack(local_moments(network, self._weights, inputs, noise)))
        return to_numpy(out)
