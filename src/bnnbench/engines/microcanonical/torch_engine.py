"""The `torch` engine: any network on any device, with the chains side by side.

Within a range of steps nothing branches on a number, so the host never waits for the device.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bnnbench.core.context import Context
from bnnbench.engines.microcanonical.problem import OUTER_KICK, Chains, Problem
from bnnbench.models.torch_networks import as_inputs, outputs
from bnnbench.models.torch_tools import derived_seed, full_precision, open_device, to_numpy

# Of the rows that are differentiated at once. A CPU is faster when they stay in its cache.
_CPU_ACTIVATIONS, _GPU_ACTIVATIONS = 2**20, 2**27
_FEWEST_ROWS = 16

Moving = tuple[Tensor, Tensor, Tensor, Tensor]  # the first four of `Chains`


def _unit(vectors: Tensor) -> Tensor:
    return vectors / vectors.norm(dim=1, keepdim=True)


def _kick(velocities: Tensor, gradients: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
    """The new velocities, and the changes in kinetic energy."""
    freedom, size = velocities.shape[1] - 1, gradients.norm(dim=1, keepdim=True).clamp_min(1e-300)
    downhill, delta = gradients / -size, time * size / freedom
    c, zeta = (velocities * downhill).sum(1, keepdim=True), (-delta).exp()
    turned = 2 * zeta * velocities + (1 - zeta) * (1 + zeta + c * (1 - zeta)) * downhill
    return _unit(turned), freedom * (delta + ((1 + c + (1 - c) * zeta**2) / 2).log())[:, 0]


class Terms:
    """The two parts of U, for positions as (chains, coordinates), that autograd can follow."""

    def __init__(self, problem: Problem, device: torch.device) -> None:
        self._problem, self._sizes = problem, [len(problem.prior_sds), len(problem.unknowns)]
        self._prior_sds = torch.tensor(problem.prior_sds, device=device)
        self._least, self._shapes, self._rates = torch.tensor(problem.unknowns, device=device).T

    def penalty(self, positions: Tensor) -> Tensor:
        z, t = positions.split(self._sizes, dim=1)
        return self._problem.weight_prior.at(z) + (self._rates * t.exp() - self._shapes * t).sum(1)

    def log_likelihood(self, positions: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """The network has the precision of `x`, or single precision if that holds tokens."""
        likelihood: Any = self._problem.likelihood
        (z, t), chains = positions.split(self._sizes, dim=1), len(positions)
        weights = (z * self._prior_sds).to(x.dtype if x.is_floating_point() else torch.float32)
        f = outputs(self._problem.network, weights, x.expand(chains, -1, -1))
        values = (self._least + t.exp()).T.unsqueeze(2)
        unknowns = dict(zip(likelihood.unknowns, values, strict=True))
        return likelihood.log_density(f.double(), y.expand(chains, -1), **unknowns).sum(1)


class TorchEngine:
    def __init__(self, problem: Problem, context: Context) -> None:
        self._problem, self._device = problem, open_device(context)
        self._x, self._y = (
            as_inputs(values, self._device, torch.float32) for values in (problem.x, problem.y)
        )
        self._terms = Terms(problem, self._device)
        most = _CPU_ACTIVATIONS if self._device.type == "cpu" else _GPU_ACTIVATIONS
        self._rows_at_once = most // (problem.network.unit_count + problem.network.outputs)

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, device=self._device)

    @torch.enable_grad()
    @full_precision()
    def _potential(self, positions: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        tracked = positions.detach().requires_grad_()
        prior = self._terms.penalty(tracked)
        potentials, gradients = prior.detach(), torch.autograd.grad(prior.sum(), tracked)[0]
        factor = -len(self._y) / len(y) / self._problem.temperature
        rows = max(self._rows_at_once // len(positions), _FEWEST_ROWS)
        for chunk in zip(x.split(rows), y.split(rows), strict=True):
            part = factor * self._terms.log_likelihood(tracked, *chunk)
            gradients += torch.autograd.grad(part.sum(), tracked)[0]
            potentials += part.detach()
        return potentials, gradients

    def potential(
        self, positions: np.ndarray, rows: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        chosen = slice(None) if rows is None else self.tensor(rows)
        found = self._potential(self.tensor(positions), self._x[chosen], self._y[chosen])
        return to_numpy(found[0]), to_numpy(found[1])

    def noise(self, step: int, chains: int) -> Tensor:
        """For a step's two refreshments, as (2, chains, coordinates)."""
        generator = torch.Generator(self._device)
        generator.manual_seed(derived_seed(self._problem.spec.seed, step))
        shape = (2, chains, self._problem.dimensions)
        return torch.randn(shape, generator=generator, device=self._device)

    def step(
        self, before: Moving, sizes: Tensor, lengths: Tensor, noise: Tensor, limit: float
    ) -> tuple[Moving, Tensor]:
        """Where the chains are afterwards, and their errors in energy."""
        positions, velocities, potentials, gradients = before
        size = sizes[:, None]
        jitter = noise * ((size / lengths[:, None]).expm1() / positions.shape[1]).sqrt()
        velocities, errors = _kick(_unit(velocities + jitter[0]), gradients, OUTER_KICK * size)
        for share in (1 - 2 * OUTER_KICK, OUTER_KICK):
            positions = positions + size / 2 * velocities
            potentials, gradients = self._potential(positions, self._x, self._y)
            velocities, change = _kick(velocities, gradients, share * size)
            errors = errors + change
        errors = errors + potentials - before[2]
        holds = errors.abs() <= limit
        after = (
            positions.where(holds[:, None], before[0]),
            _unit(velocities + jitter[1]).where(holds[:, None], -before[1]),
            potentials.where(holds, before[2]),
            gradients.where(holds[:, None], before[3]),
        )
        return after, errors.where(holds, math.inf)

    def advance(self, chains: Chains, steps: range, limit: float) -> np.ndarray:
        moving: Any
        *moving, sizes, lengths = map(self.tensor, chains)
        errors = sizes.new_empty(len(sizes), len(steps))
        for index, step in enumerate(steps):
            noise = self.noise(step, len(sizes))
            moving, errors[:, index] = self.step(moving, sizes, lengths, noise, limit)
        for array, tensor in zip(chains, moving, strict=False):
            array[:] = to_numpy(tensor)
        return to_numpy(errors)
