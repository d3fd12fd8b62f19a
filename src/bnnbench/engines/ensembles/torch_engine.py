"""The `torch` engine: any device, network and likelihood; a CUDA graph on a GPU."""

import torch

from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Context
from bnnbench.engines.ensembles.problem import EnsembleProblem
from bnnbench.engines.torch_trainer import StaticTrainer
from bnnbench.models.torch_networks import outputs


class TorchEnsemble(StaticTrainer):
    def __init__(self, problem: EnsembleProblem, state: Arrays, context: Context) -> None:
        architecture = problem.spec.architecture
        dropped_layers = architecture.depth if problem.rates.any() else 0
        noise_shape = (dropped_layers, architecture.width, problem.schedule.batch_size)
        super().__init__(problem, state, context, noise_shape)
        self._anchors = self.tensor(problem.anchors())
        self._penalties = self.tensor(problem.penalties())
        self._is_weight = self.tensor(problem.is_weight)
        self._rates = self.tensor(problem.rates[:, None, None])
        self._offsets = torch.tensor(problem.row_offsets()[:, None], device=self.device)

    def draw_noise(self, generator: torch.Generator) -> None:
        self.noise.uniform_(generator=generator)

    def _drop(self, h: torch.Tensor, layer: int) -> torch.Tensor:
        uniforms = self.noise[layer, : h.shape[1]]
        return h * ((uniforms > self._rates) / (1 - self._rates))

    def loss(self, rows: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        parameters = self.parameters * self._is_weight
        rows = (rows + self._offsets) % len(self.y)
        x, y = torch.nn.functional.embedding(rows, self.x), self.y.take(rows)
        f = outputs(self.problem.network, parameters, x, self._drop if len(self.noise) else None)
        penalty = (self._penalties * (parameters - self._anchors).square()).sum()
        return (self.problem.likelihood.misfit(f, y).sum(0) + penalty) @ mask
