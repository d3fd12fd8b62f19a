"""The `torch` engine: any device, depth and activation; a CUDA graph on a GPU."""

import math

import torch

from bnnbench.methods.ensembles.problem import VARIANCE_FLOOR, Problem, predicts_variance
from bnnbench.methods.interface import Arrays, Context
from bnnbench.methods.static_steps import StaticTrainer
from bnnbench.methods.torch_tools import ACTIVATIONS, open_device


def _squared_error(outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return (outputs.squeeze(1) - y).square()


def _gaussian_misfit(outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    mean, raw = outputs.unbind(1)
    variance = torch.nn.functional.softplus(raw) + VARIANCE_FLOOR
    return 0.5 * ((mean - y).square() / variance + variance.log())


class TorchEngine(StaticTrainer):
    """Activations are (networks, units, rows), so that a layer is one batched product."""

    def __init__(self, problem: Problem, state: Arrays, context: Context) -> None:
        spec, schedule = problem.spec, problem.schedule
        dropped_layers = spec.architecture.depth if problem.rates.any() else 0
        self._noise_shape = (dropped_layers, spec.architecture.width, schedule.batch_size)
        noise_size = math.prod(self._noise_shape)
        super().__init__(schedule, state, spec.seed, noise_size, open_device(context))
        self._x, self._y = self.tensor(problem.x), self.tensor(problem.y)
        self._anchors = self.tensor(problem.anchors())
        self._penalties = self.tensor(problem.penalties())
        self._is_weight = self.tensor(problem.is_weight())
        self._rates = self.tensor(problem.rates[:, None, None])
        self._offsets = torch.tensor(problem.row_offsets()[:, None], device=self.device)
        self._sizes = [size for n, m in problem.shapes for size in ((n - 1) * m, m)]
        self._activation = ACTIVATIONS[spec.activation]
        self._misfit = _gaussian_misfit if predicts_variance(spec) else _squared_error

    def draw_noise(self, generator: torch.Generator) -> None:
        self.noise.uniform_(generator=generator)

    def _drop(self, h: torch.Tensor, layer: int) -> torch.Tensor:
        if not len(self.noise):
            return h
        return h * ((self.noise.view(self._noise_shape)[layer] > self._rates) / (1 - self._rates))

    def _outputs(self, parameters: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        pieces = parameters.split(self._sizes, dim=1)
        h = x.mT
        for layer, (weights, biases) in enumerate(zip(pieces[::2], pieces[1::2], strict=True)):
            if layer:
                h = self._drop(self._activation(h), layer - 1)
            h = torch.baddbmm(biases.unsqueeze(2), weights.unflatten(1, (h.shape[1], -1)).mT, h)
        return h

    def loss(self, rows: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        parameters = self.parameters * self._is_weight
        rows = (rows + self._offsets) % len(self._y)
        x, y = torch.nn.functional.embedding(rows, self._x), self._y.take(rows)
        misfit = self._misfit(self._outputs(parameters, x), y)
        penalty = (self._penalties * (parameters - self._anchors).square()).sum()
        return (misfit.sum(0) + penalty) @ mask
