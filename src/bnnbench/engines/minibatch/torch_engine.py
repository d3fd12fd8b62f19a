"""The `torch` engine: any network on any device, in float32."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bnnbench.core.context import Context
from bnnbench.engines.microcanonical.problem import Problem
from bnnbench.models.torch_networks import as_inputs, outputs
from bnnbench.models.torch_tools import derived_seed, open_device, to_numpy


class TorchGradients:
    def __init__(self, problem: Problem, context: Context) -> None:
        self._problem, self._device = problem, open_device(context)
        self._x, self._y = (
            as_inputs(v, self._device, torch.float32) for v in (problem.x, problem.y)
        )
        self._prior_sds = self.array(problem.prior_sds)
        self._unknowns = problem.unknowns.tolist()

    def array(self, values: np.ndarray) -> Tensor:
        return as_inputs(values.copy(), self._device, torch.float32)

    def numpy(self, values: Tensor) -> np.ndarray:
        return to_numpy(values)

    def normals(self, *seeds: int) -> Callable[[Tensor], Tensor]:
        generator = torch.Generator(self._device).manual_seed(derived_seed(*seeds))
        return lambda like: torch.empty_like(like).normal_(generator=generator)

    @torch.enable_grad()
    def potential(self, positions: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Only the likelihood goes through autograd, since each operation there costs twice."""
        problem, chains, count = self._problem, len(positions), len(self._prior_sds)
        likelihood: Any = problem.likelihood
        z, logs = positions[:, :count], positions[:, count:]
        weights, excess = (z * self._prior_sds).requires_grad_(), logs.exp()
        unknowns = {
            name: (excess[:, index, None] + least).requires_grad_()
            for index, (name, (least, _, _)) in enumerate(
                zip(likelihood.unknowns, self._unknowns, strict=True)
            )
        }
        f = outputs(problem.network, weights, self._x.index_select(0, rows).expand(chains, -1, -1))
        y = self._y.index_select(0, rows).expand(chains, -1)
        factor = -len(self._y) / len(rows) / problem.temperature
        misfits = likelihood.log_density(f, y, **unknowns).sum(1)
        by_weights, *by_unknowns = torch.autograd.grad(
            misfits, [weights, *unknowns.values()], torch.full_like(misfits, factor)
        )
        values = torch.add(0.5 * (z * z).sum(1), misfits.detach(), alpha=factor)
        gradients = [z.addcmul(by_weights, self._prior_sds)]
        for index, (_, shape, rate) in enumerate(self._unknowns):
            values += rate * excess[:, index] - shape * logs[:, index]
            gradients.append((by_unknowns[index] + rate) * excess[:, index, None] - shape)
        return values, torch.cat(gradients, dim=1)
