"""The `torch` engine: any device, network and estimator; a CUDA graph on a GPU."""

import math

import numpy as np
import torch

from bnnbench.core.context import Context
from bnnbench.core.splits import Arrays
from bnnbench.engines.mean_field.problem import HALF_LOG_2PI, VARIANCE_FLOOR, Problem, row_keys
from bnnbench.engines.torch_trainer import StaticTrainer
from bnnbench.models.networks import Network, affine
from bnnbench.models.torch_networks import outputs
from bnnbench.models.torch_tools import derived_seed, open_device, to_numpy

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


def noise_shape(network: Network, draws: int, rows: int) -> tuple[int, ...]:
    """Only ReLU has the closed form that spares the last hidden layer its sample."""
    sampled = max(network.architecture.depth - (network.activation == "relu"), 0)
    return sampled, draws, rows, network.architecture.width


def local_moments(
    network: Network, weights: torch.Tensor, x: torch.Tensor, noise: torch.Tensor
) -> Moments:
    """The output's mean and variance, each (draws or 1, rows), by local reparameterisation."""
    means, variances = network.split(weights[0]), network.split((2 * weights[1]).exp())

    def moments(h: torch.Tensor, layer: int) -> Moments:
        return affine(h, means[layer]), affine(h * h, variances[layer])

    def sample(h: torch.Tensor, layer: int) -> torch.Tensor:
        mean, variance = moments(h, layer)
        sd = (variance + VARIANCE_FLOOR).sqrt()
        return torch.addcmul(mean, sd, noise[layer, ..., : mean.shape[-1]])

    h, spread = network.features(x[None], range(len(noise)), sample), None
    if len(noise) < network.architecture.depth:
        h, spread = relu_moments(*moments(h, -2))
    # The variance comes first, since autograd's sums, and so their rounding, follow this order.
    variance = affine(h * h, variances[-1])
    if spread is not None:
        variance = variance + spread @ (variances[-1] + means[-1] ** 2)[:-1]
    return affine(h, means[-1])[..., 0], variance[..., 0]


def sampled_outputs(
    network: Network, weights: torch.Tensor, x: torch.Tensor, noise: torch.Tensor
) -> torch.Tensor:
    """The output, (draws, rows), under one sample of all the weights for each row of `noise`."""
    drawn = weights[0] + weights[1].exp() * noise
    return outputs(network, drawn, x.expand(len(drawn), -1, -1))[:, 0]


class TorchEngine(StaticTrainer):
    def __init__(self, problem: Problem, state: Arrays, context: Context) -> None:
        spec, schedule = problem.spec, problem.schedule
        self._network, self._infers_sigma = problem.network, problem.infers_sigma
        # Local reparameterisation needs the layers, which a user's network keeps to itself.
        self._samples_weights = spec.training.estimator == "bbb" or bool(spec.architecture.use)
        self._noise_shape = (
            (spec.training.particles, self._network.weight_count)
            if self._samples_weights
            else noise_shape(self._network, spec.training.particles, schedule.batch_size)
        )
        noise_size = math.prod(self._noise_shape)
        super().__init__(schedule, state, spec.seed, noise_size, open_device(context))
        self._x, self._y = self.tensor(problem.x), self.tensor(problem.y)
        self._kl_weights = self.tensor(problem.kl_weights())
        self._precisions = self.tensor(problem.prior_precisions())
        self._exists = self._precisions > 0
        self._kl_constant = problem.kl_constant()

    def _squared_errors(self, weights: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        """An unbiased estimate of E[(y − f)²] for each row."""
        x, y = self._x.index_select(0, rows), self._y.index_select(0, rows)
        noise = self.noise.view(self._noise_shape)
        if self._samples_weights:
            return ((y - sampled_outputs(self._network, weights, x, noise)) ** 2).mean(0)
        mean, variance = local_moments(self._network, weights, x, noise)
        return ((y - mean) ** 2 + variance).mean(0)

    def loss(self, rows: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        weights, sigma = self.parameters.split(self.parameters.shape[1] - 1, dim=1)
        weights = torch.where(self._exists, weights, weights.detach())
        mean, log_sd = weights
        for_weights, for_sigma = self.for_batch(self._kl_weights)
        kl = 0.5 * (self._precisions * ((2 * log_sd).exp() + mean * mean) - 1) - log_sd
        loss = for_weights * ((kl * self._exists).sum() + self._kl_constant)
        if self._infers_sigma:
            a, log_t = sigma[:, 0]
            t2 = (2 * log_t).exp()
            loss = loss + for_sigma * ((a + 0.5 * t2).exp() - a - log_t - HALF_LOG_2PI - 0.5)
            precision = (2 * t2 - 2 * a).exp()
        else:
            a = sigma[0, 0].detach()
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
                mean.copy_(sampled_outputs(network, self._weights, inputs, noise))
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
