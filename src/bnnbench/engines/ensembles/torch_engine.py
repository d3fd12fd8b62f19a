"""The `torch` engine: any device, network and likelihood; a CUDA graph on a GPU."""

import math

import torch

from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Context
from bnnbench.engines.ensembles.problem import Problem
from bnnbench.engines.torch_trainer import StaticTrainer
from bnnbench.models.torch_networks import as_inputs, outputs
from bnnbench.models.torch_tools import open_device


class TorchEngine(StaticTrainer):
    def __init__(self, problem: Problem, state: Arrays, context: Context) -> None:
        spec, schedule = problem.spec, problem.schedule
        dropped_layers = spec.architecture.depth if problem.rates.any() else 0
        self._noise_shape = (dropped_layers, spec.architecture.width, schedule.batch_size)
        noise_size = math.prod(self._noise_shape)
        super().__init__(schedule, state, spec.seed, noise_size, open_device(context))
        self._network, self._misfit = problem.network, problem.recipe.likelihood.misfit
        self._x, self._y = (
            as_inputs(v, self.device, torch.float32) for v in (problem.x, problem.y)
        )
        self._anchors = self.tensor(problem.anchors())
        self._penalties = self.tensor(problem.penalties())
        self._is_weight = self.tensor(problem.is_weight())
        self._rates = self.tensor(problem.rates[:, None, None])
        self._offsets = torch.tensor(problem.row_offsets()[:, None], device=self.device)

    def draw_noise(self, generator: torch.Generator) -> None:
        self.noise.uniform_(generator=generator)

    def _drop(self, h: torch.Tensor, layer: int) -> torch.Tensor:
        uniforms = self.noise.view(self._noise_shape)[layer, : h.shape[1]]
        return h * ((uniforms > self._rates) / (1 - self._rates))

    def loss(self, rows: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        parameters = self.parameters * self._is_weight
        rows = (rows + self._offsets) % len(self._y)
        x, y = torch.nn.functional.embedding(rows, self._x), self._y.take(rows)
        f = outputs(self._network, parameters, x, self._drop if len(self.noise) else None)
        misfit = self._misfit(f, y)
        penalty = (self._penalties * (parameters - self._anchors).square()).sum()
        return (misfit.sum(0) + penalty) @ mask
