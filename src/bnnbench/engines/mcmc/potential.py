"""The negative log posterior that the chains explore, in float64.

A position holds each weight in units of its prior SD, so that every prior is N(0, 1), and then
log σ if σ is inferred. With the Gamma(1, 1) prior and the Jacobian of the logarithm,

    U = ‖z‖² / 2 + ‖y − f(x)‖² / 2σ² + N log σ + (σ − log σ).
"""

import math
from abc import ABC, abstractmethod

import numpy as np
import torch

from bnnbench.core.specs import RunSpec
from bnnbench.core.splits import Split
from bnnbench.engines.compiled.mcmc.energy import ACTIVATIONS, Model, energy
from bnnbench.models.likelihoods import Gaussian
from bnnbench.models.networks import Network
from bnnbench.models.torch_networks import outputs


class Potential(ABC):
    def __init__(self, split: Split, spec: RunSpec) -> None:
        self.network, self.sigma = Network.of(spec, split.x.shape[1]), spec.sigma.value
        self.y, variances = np.array(split.y, np.float64), self.network.prior_variances()
        self.free = np.flatnonzero(variances)  # the weights that exist
        self.prior_sds = np.sqrt(variances[self.free], dtype=np.float64)

    def start(self, random: np.random.Generator) -> np.ndarray:
        """Weights from the prior, which spreads the chains; σ as if they explained nothing."""
        z = random.standard_normal(len(self.free))
        return z if self.sigma else np.append(z, math.log(self.y.std() or 1))

    def unpack(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights and σ of each position."""
        shape = positions.shape[:-1]
        weights = np.zeros((*shape, self.network.weight_count))
        weights[..., self.free] = positions[..., : len(self.free)] * self.prior_sds
        return weights, np.full(shape, self.sigma) if self.sigma else np.exp(positions[..., -1])

    @abstractmethod
    def value(self, position: np.ndarray, gradient: np.ndarray | None = None) -> float:
        """U, or infinity if it overflows. This fills `gradient`, if there is one."""


class CompiledPotential(Potential):
    def __init__(self, split: Split, spec: RunSpec) -> None:
        super().__init__(split, spec)
        (rows, inputs), shapes = split.x.shape, np.array(self.network.shapes)
        sizes = shapes.prod(axis=1)
        given = np.ones((len(shapes), shapes[:, 0].max(), rows))
        given[0, :inputs] = split.x.T
        self.model = Model(
            y=self.y,
            sigma=float(self.sigma or 0),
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
    """For any network, by autograd."""

    def __init__(self, split: Split, spec: RunSpec) -> None:
        super().__init__(split, spec)
        self._x, self._y = (torch.tensor(values, dtype=torch.float64)[None] for values in split)

    @torch.enable_grad()
    def value(self, position: np.ndarray, gradient: np.ndarray | None = None) -> float:
        tracked = torch.tensor(position, requires_grad=gradient is not None)
        z, weights = tracked[: len(self.free)], tracked.new_zeros(1, self.network.weight_count)
        weights[0, self.free] = z * torch.from_numpy(self.prior_sds)
        misfit = Gaussian(self.sigma).misfit(outputs(self.network, weights, self._x), self._y).sum()
        sigma = self.sigma or tracked[-1].exp()
        total = 0.5 * (z @ z + misfit / sigma**2)
        if not self.sigma:
            total = total + (len(self.y) - 1) * tracked[-1] + sigma
        if gradient is not None:
            gradient[:] = torch.autograd.grad(total, tracked)[0].numpy()
        return total.item() if total.isfinite() else math.inf
