"""The `torch` engine: any device, activation and estimator; a CUDA graph on a GPU."""

import math

import torch

from bnnbench.engines.mean_field.problem import HALF_LOG_2PI, Problem
from bnnbench.engines.mean_field.torch_model import Model
from bnnbench.engines.torch_trainer import StaticTrainer
from bnnbench.methods.interface import Arrays, Context
from bnnbench.models.torch_tools import open_device


class TorchEngine(StaticTrainer):
    def __init__(self, problem: Problem, state: Arrays, context: Context) -> None:
        spec, schedule = problem.spec, problem.schedule
        self._model = Model(spec, problem.x.shape[1])
        self._infers_sigma = problem.infers_sigma
        self._samples_weights = spec.training.estimator == "bbb"
        self._noise_shape = (
            (spec.training.particles, state["parameters"].shape[1] - 1)
            if self._samples_weights
            else self._model.noise_shape(spec.training.particles, schedule.batch_size)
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
            return ((y - self._model.outputs(weights, x, noise)) ** 2).mean(0)
        mean, variance = self._model.moments(weights, x, noise)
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
