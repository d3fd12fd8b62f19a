"""The `torch` engine: any device, network and estimator; a CUDA graph on a GPU."""

import math

import numpy as np
import torch
from torch import Tensor

from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Context
from bnnbench.engines.mean_field.problem import (
    VARIANCE_FLOOR,
    MeanFieldProblem,
    row_keys,
    unknown_columns,
)
from bnnbench.engines.torch_trainer import StaticTrainer
from bnnbench.models.likelihoods.base import LOG_ROOT_2_PI
from bnnbench.models.networks import Network, affine
from bnnbench.models.torch_networks import outputs
from bnnbench.models.torch_tools import derived_seed, open_device, to_numpy

Moments = tuple[Tensor, Tensor]
_LEAST_SD = 1e-9  # keeps mean / SD² finite in single precision
_ACTIVATIONS_AT_ONCE = 2**21  # bounds the memory of prediction
_PREDICTION_STREAM = 2**32  # past any epoch's number


def relu_moments(mean: Tensor, variance: Tensor) -> Moments:
    """Return E[h] and Var[h] for h = relu(N(mean, variance)), in a form that does not cancel."""
    sd = (variance + VARIANCE_FLOOR).sqrt()
    positive = mean > 0
    z = torch.where(positive, mean, -mean) / sd
    tail = 0.5 * torch.erfc(z / math.sqrt(2))
    r = torch.exp(-0.5 * z * z) / math.sqrt(2 * math.pi) - z * tail
    return mean.relu() + sd * r, variance * (torch.where(positive, 1 - tail, tail) - r * (z + r))


def noise_shape(network: Network, draws: int, rows: int) -> tuple[int, ...]:
    """Return the shape of the noise for `LocalLayers.moments`. A last layer of ReLUs needs none."""
    sampled = max(network.architecture.depth - (network.activation == "relu"), 0)
    return sampled, draws, rows, network.architecture.width


class LocalLayers:
    """A perceptron whose pre-activations are sampled, by local reparameterisation."""

    def __init__(self, network: Network, weights: Tensor, noise: Tensor) -> None:
        self._network, self._noise = network, noise
        self._means = network.split(weights[0])
        self._variances = network.split((2 * weights[1]).exp())

    def _moments(self, h: Tensor, layer: int) -> Moments:
        return affine(h, self._means[layer]), affine(h * h, self._variances[layer])

    def _sample(self, h: Tensor, layer: int) -> Tensor:
        mean, variance = self._moments(h, layer)
        sd = (variance + VARIANCE_FLOOR).sqrt()
        return torch.addcmul(mean, sd, self._noise[layer, ..., : mean.shape[-1]])

    def outputs(self, x: Tensor) -> Tensor:
        """Sample every layer, and return the outputs as (draws, outputs, rows)."""
        h = self._network.features(x[None], range(len(self._noise) - 1), self._sample)
        return self._sample(h, -1).mT

    def moments(self, x: Tensor) -> Moments:
        """Sample the layers that have noise, and return the output's moments as (draws, rows)."""
        h, spread = self._network.features(x[None], range(len(self._noise)), self._sample), None
        if len(self._noise) < self._network.architecture.depth:
            h, spread = relu_moments(*self._moments(h, -2))
        mean, variance = self._moments(h, -1)
        if spread is not None:
            variance = variance + spread @ (self._variances[-1] + self._means[-1] ** 2)[:-1]
        return mean[..., 0], variance[..., 0]


def sampled_outputs(network: Network, weights: Tensor, x: Tensor, noise: Tensor) -> Tensor:
    """Draw the weights from each row of `noise`, and return (draws, outputs, rows)."""
    drawn = weights[0] + weights[1].exp() * noise
    return outputs(network, drawn, x.expand(len(drawn), -1, -1))


def _mean_magnitude(mean: Tensor, sd: Tensor) -> Tensor:
    """Return E|z| for z ~ N(mean, sd²)."""
    z = mean / sd
    return mean * torch.erf(z / math.sqrt(2)) + sd * math.sqrt(2 / math.pi) * torch.exp(-z * z / 2)


class TorchMeanField(StaticTrainer):
    """Least squares are integrated over the output and σ. Any other likelihood is sampled."""

    def __init__(self, problem: MeanFieldProblem, state: Arrays, context: Context) -> None:
        spec, network, likelihood = problem.spec, problem.network, problem.likelihood
        # Local reparameterisation needs the layers, which a user's network keeps to itself.
        self._samples_weights = spec.training.estimator == "bbb" or bool(spec.architecture.use)
        particles, rows = spec.training.particles, problem.schedule.batch_size
        if self._samples_weights:
            self._noise_shape: tuple[int, ...] = (particles, network.weight_count)
        elif likelihood.is_least_squares:
            self._noise_shape = noise_shape(network, particles, rows)
        else:
            widest = max(network.architecture.width, network.outputs)
            self._noise_shape = (len(network.layers), particles, rows, widest)
        self._unknowns = dict(zip(likelihood.unknowns, problem.unknowns.tolist(), strict=True))
        for_unknowns = 0 if likelihood.is_least_squares else particles * len(self._unknowns)
        self._noise_sizes = [math.prod(self._noise_shape), for_unknowns]
        super().__init__(problem, state, context, [sum(self._noise_sizes)])
        self._columns, self._kl_constant = unknown_columns(likelihood), problem.kl_constant()
        self._kl_weights = self.tensor(problem.kl_weights())
        self._precisions = self.tensor(problem.prior_precisions())
        self._exists = self._precisions > 0

    def _least_squares(self, weights: Tensor, unknowns: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """Estimate E[−log N(y | f, σ²)] for each row, where log σ is N(a, t²)."""
        network, noise = self.problem.network, self.noise.view(self._noise_shape)
        if self._samples_weights:
            squares = (y - sampled_outputs(network, weights, x, noise)[:, 0]) ** 2
        else:
            mean, variance = LocalLayers(network, weights, noise).moments(x)
            squares = (y - mean) ** 2 + variance
        a, log_t = unknowns[:, 0] if self._unknowns else unknowns[:, 0].detach()
        precision = (2 * (2 * log_t).exp() - 2 * a if self._unknowns else -2 * a).exp()
        return a + LOG_ROOT_2_PI + 0.5 * precision * squares.mean(0)

    def _sampled(self, weights: Tensor, unknowns: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """Estimate E[−log p(y | f)] for each row, under any likelihood."""
        network, (noise, rest) = self.problem.network, self.noise.split(self._noise_sizes)
        if self._samples_weights:
            f = sampled_outputs(network, weights, x, noise.view(self._noise_shape))
        else:
            f = LocalLayers(network, weights, noise.view(self._noise_shape)).outputs(x)
        drawn = {}
        for (name, (least, *_)), z in zip(self._unknowns.items(), rest.split(len(f)), strict=False):
            mean, log_sd = unknowns[:, self._columns[name]]
            drawn[name] = least + (mean + log_sd.exp() * z[:, None]).exp()
        return -self.problem.likelihood.log_density(f, y.expand(len(f), -1), **drawn).mean(0)

    def _weights_kl(self, mean: Tensor, log_sd: Tensor) -> Tensor:
        prior = self.problem.weight_prior
        squares = self._precisions * ((2 * log_sd).exp() + mean * mean)
        if not len(prior.blocks):  # all of it is Gaussian
            return ((0.5 * (squares - 1) - log_sd) * self._exists).sum() + self._kl_constant
        magnitudes = self._precisions.sqrt() * _mean_magnitude(mean, log_sd.exp() + _LEAST_SD)
        entropy = ((log_sd + 0.5) * self._exists).sum()
        return prior.penalty(squares, magnitudes) - entropy + self._kl_constant

    def loss(self, rows: Tensor, mask: Tensor) -> Tensor:
        weights, unknowns = self.parameters.split([len(self._exists), len(self._columns)], dim=1)
        weights = torch.where(self._exists, weights, weights.detach())
        for_weights, for_unknowns = self.for_batch(self._kl_weights)
        loss = for_weights * self._weights_kl(*weights)
        for name, (_, shape, rate) in self._unknowns.items():  # a log-normal's KL from a Gamma
            a, log_t = unknowns[:, self._columns[name]]
            constant = math.lgamma(shape) - shape * math.log(rate) - 0.5 - LOG_ROOT_2_PI
            kl = rate * (a + 0.5 * (2 * log_t).exp()).exp() - shape * a - log_t + constant
            loss = loss + for_unknowns * kl
        misfits = self._least_squares if self.problem.likelihood.is_least_squares else self._sampled
        x, y = self.x.index_select(0, rows), self.y.index_select(0, rows)
        return loss + mask @ misfits(weights, unknowns, x, y)


class TorchSampler:
    """Draws the output's mean and variance, (2, draws or 1, rows), given a sample of the rest."""

    def __init__(self, network: Network, parameters: np.ndarray, context: Context) -> None:
        self._network, self._device = network, open_device(context)
        self._weights = torch.tensor(parameters[:, :-1], device=self._device)

    def _generator(self, key: int) -> torch.Generator:
        seed = derived_seed(self._network.seed, _PREDICTION_STREAM, key)
        return torch.Generator(self._device).manual_seed(seed)

    def _noise(self, generator: torch.Generator, *shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, device=self._device)

    def _moments(self, x: Tensor, noise: Tensor) -> Tensor:
        return torch.stack(LocalLayers(self._network, self._weights, noise).moments(x))

    def __call__(self, x: np.ndarray, draws: int, first_row: int | None) -> np.ndarray:
        """The noise follows from each row's place, or with no `first_row` from its inputs."""
        network, device = self._network, self._device
        inputs = torch.tensor(x, dtype=torch.float32, device=device)
        layers, *_, width = noise_shape(network, draws, len(x))
        is_users = bool(network.architecture.use)
        generator = self._generator(0 if is_users else first_row or 0)
        out = torch.zeros(2, draws if layers or is_users else 1, len(x), device=device)
        if is_users:  # that network keeps its layers to itself, so all weights are sampled
            for mean in out[0].split(1):
                noise = self._noise(generator, 1, network.weight_count)
                mean.copy_(sampled_outputs(network, self._weights, inputs, noise)[:, 0])
        elif first_row is None and layers:
            keys, size = row_keys(x), max(1, _ACTIVATIONS_AT_ONCE // (layers * draws * width))
            for rows in (slice(start, start + size) for start in range(0, len(x), size)):
                each = [
                    self._noise(self._generator(k), layers, draws, 1, width) for k in keys[rows]
                ]
                out[..., rows] = self._moments(inputs[rows], torch.cat(each, dim=2))
        else:
            for part in out.split(max(1, _ACTIVATIONS_AT_ONCE // (len(x) * max(width, 1))), dim=1):
                noise = self._noise(generator, layers, part.shape[1], len(x), width)
                part.copy_(self._moments(inputs, noise))
        return to_numpy(out)
