"""The `torch` engine: any device, network and activation; a CUDA graph on a GPU."""

import math
from functools import partial

import torch

from bnnbench.engines.ensembles.problem import VARIANCE_FLOOR, Problem, predicts_variance
from bnnbench.engines.torch_trainer import StaticTrainer
from bnnbench.methods.interface import Arrays, Context
from bnnbench.models.torch_networks import outputs
from bnnbench.models.torch_tools import open_device


def _cross_entropy(f: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return -f.log_softmax(1).gather(1, y.unsqueeze(1)).squeeze(1)


def _squared_error(f: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return (f.squeeze(1) - y).square()


def _gaussian_misfit(f: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    mean, raw = f.unbind(1)
    variance = torch.nn.functional.softplus(raw) + VARIANCE_FLOOR
    return 0.5 * ((mean - y).square() / variance + variance.log())


class TorchEngine(StaticTrainer):
    def __init__(self, problem: Problem, state: Arrays, context: Context) -> None:
        spec, schedule = problem.spec, problem.schedule
        dropped_layers = spec.architecture.depth if problem.rates.any() else 0
        self._noise_shape = (dropped_layers, spec.architecture.width, schedule.batch_size)
        noise_size = math.prod(self._noise_shape)
        super().__init__(schedule, state, spec.seed, noise_size, open_device(context))
        # A classifier's rows are large, and already have the types that it needs.
        convert = partial(torch.as_tensor, device=self.device) if spec.classifies else self.tensor
        self._spec, self._x, self._y = spec, convert(problem.x), convert(problem.y)
        self._anchors = self.tensor(problem.anchors())
        self._penalties = self.tensor(problem.penalties())
        self._is_weight = self.tensor(problem.is_weight())
        self._rates = self.tensor(problem.rates[:, None, None])
        self._offsets = torch.tensor(problem.row_offsets()[:, None], device=self.device)
        self._misfit = _gaussian_misfit if predicts_variance(spec) else _squared_error
        if spec.classifies:
            self._misfit = _cross_entropy

    def draw_noise(self, generator: torch.Generator) -> None:
        self.noise.uniform_(generator=generator)

    def _drop(self, h: torch.Tensor, layer: int) -> torch.Tensor:
        if not len(self.noise):
            return h
        return h * ((self.noise.view(self._noise_shape)[layer] > self._rates) / (1 - self._rates))

    def loss(self, rows: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        parameters = self.parameters * self._is_weight
        rows = (rows + self._offsets) % len(self._y)
        x, y = torch.nn.functional.embedding(rows, self._x), self._y.take(rows)
        misfit = self._misfit(outputs(self._spec, parameters, x, self._drop), y)
        penalty = (self._penalties * (parameters - self._anchors).square()).sum()
        return (misfit.sum(0) + penalty) @ mask
