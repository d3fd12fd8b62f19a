"""The negative log posterior that the chains explore, in float64.

A position holds each weight that exists in units of its prior SD, and then the likelihood's
unknowns, as in `microcanonical.problem`. The compiled potential is for the plain model alone. With
σ's Gamma(1, 1) prior and the Jacobian of the logarithm, that has

    U = ‖z‖² / 2 + ‖y − f(x)‖² / 2σ² + N log σ + (σ − log σ).
"""

import math
from abc import ABC, abstractmethod

import numpy as np
import torch

from bnnbench.core.arrays import Arrays
from bnnbench.engines.compiled.mcmc.energy import ACTIVATIONS, Model, energy
from bnnbench.engines.microcanonical.problem import Problem
from bnnbench.engines.microcanonical.torch_engine import Terms


class Potential(ABC):
    def __init__(self, problem: Problem) -> None:
        self.problem, self.network = problem, problem.network
        self.y, variances = np.array(problem.y, np.float64), self.network.prior_variances()
        self.free = np.flatnonzero(variances)  # the weights that exist
        self.prior_sds = np.sqrt(variances[self.free], dtype=np.float64)
        # Where a position's coordinates stand among the problem's.
        self.places = np.append(self.free, range(len(variances), problem.dimensions)).astype(int)

    def start(self, random: np.random.Generator) -> np.ndarray:
        """Weights from the prior, which spreads the chains; σ as if they explained nothing."""
        return np.append(random.standard_normal(len(self.free)), self.problem.first_unknowns())

    def unpack(self, positions: np.ndarray) -> Arrays:
        """The `weights` of positions, and each unknown under its name."""
        whole = np.zeros((*positions.shape[:-1], self.problem.dimensions))
        whole[..., self.places] = positions
        return self.problem.unpack(whole)

    @abstractmethod
    def value(self, position: np.ndarray, gradient: np.ndarray | None = None) -> float:
        """U, or infinity if it overflows. This fills `gradient`, if there is one."""


class CompiledPotential(Potential):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        spec = problem.spec
        (rows, inputs), shapes = problem.x.shape, np.array(self.network.shapes)
        sizes = shapes.prod(axis=1)
        given = np.ones((len(shapes), shapes[:, 0].max(), rows))
        given[0, :inputs] = problem.x.T
        self.model = Model(
            y=self.y,
            sigma=float(spec.sigma.value or 0),
            activation=ACTIVATIONS.index(spec.activation),
            layers=np.column_stack([sizes.cumsum() - sizes, shapes]),
            free=self.free,
            prior_sds=self.prior_sds,
            weights=np.zeros(sizes.sum()),
            d_weights=np.zeros(sizes.sum()),
            given=given,
            deltas=np.zeros((len(shapes), shapes[:, 1].max(), rows)),
            spare=np.zeros(rows),
        )

    def value(self, position: np.ndarray, gradient: np.ndarray | None = None) -> float:
        return energy(self.model, position, np.empty(0) if gradient is None else gradient)


class TorchPotential(Potential):
    """For any network, likelihood and prior, by autograd."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._x, self._y = (torch.tensor(v, dtype=torch.float64) for v in (problem.x, problem.y))
        self._terms = Terms(problem, torch.device("cpu"))

    @torch.enable_grad()
    def value(self, position: np.ndarray, gradient: np.ndarray | None = None) -> float:
        tracked = torch.tensor(position, requires_grad=gradient is not None)
        whole = tracked.new_zeros(1, self.problem.dimensions)
        whole[0, self.places] = tracked
        fit = self._terms.log_likelihood(whole, self._x, self._y) / self.problem.temperature
        total = (self._terms.penalty(whole) - fit).sum()
        if gradient is not None:
            gradient[:] = torch.autograd.grad(total, tracked)[0].numpy()
        return total.item() if total.isfinite() else math.inf
