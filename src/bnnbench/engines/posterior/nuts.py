"""Pyro's No-U-Turn sampler (Hoffman and Gelman 2014) on a `Potential`."""

from collections.abc import Generator
from typing import Any

import numpy as np
import pyro
import torch
from pyro.infer import NUTS
from pyro.infer.mcmc.nuts import _TreeInfo

from bnnbench.core.specs import Sampling
from bnnbench.engines.compiled.posterior.engine import NativePotential
from bnnbench.engines.compiled.posterior.subtree import VECTOR_COUNT, build_subtree
from bnnbench.engines.posterior import Potential
from bnnbench.models.torch_tools import derived_seed

Sites = dict[str, torch.Tensor]
SITE = "position"  # one site for everything, since Pyro's overhead is by the site
_BLOCK = (SITE,)  # Pyro's key for the mass matrix and for white momenta


def _scalar(value: float) -> torch.Tensor:
    return torch.scalar_tensor(value, dtype=torch.float64)


class _KnownGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, position: torch.Tensor, potential: Potential) -> torch.Tensor:
        values, gradients = potential.with_gradients(potential.xp.asarray(position.detach()[None]))
        ctx.gradient = torch.as_tensor(gradients[0])
        return _scalar(float(values[0]))

    @staticmethod
    def backward(ctx: Any, *upstream: torch.Tensor) -> tuple[torch.Tensor, None]:
        return ctx.gradient * upstream[0], None


class NutsKernel(NUTS):
    """Pyro draws the momenta, doubles the trajectory and adapts; each doubling runs compiled.

    Pyro's own leapfrog step costs about a hundred times the gradient of a small network. Its
    `_build_tree` is private, so Pyro's version is bounded, and a test holds this to the original.
    """

    def __init__(self, potential: Potential, max_tree_depth: int) -> None:
        super().__init__(
            potential_fn=lambda sites: _KnownGradient.apply(sites[SITE], potential),
            max_tree_depth=max_tree_depth,
            # A linear model's posterior is about Gaussian, so a full matrix decorrelates it.
            full_mass=len(potential.posterior.network.layers) == 1,
        )
        self._potential = potential

    def _is_turning(self, left: Any, right: Any, summed: Any) -> bool:
        """Apply Pyro's criterion in NumPy, since small tensors' operations are far slower."""
        first, last, total = (each[_BLOCK].numpy() for each in (left, right, summed))
        between = total - (first + last) / 2
        return bool(first @ between <= 0 or last @ between <= 0)

    def _build_tree(
        self,
        z: Sites,
        r: Sites,
        z_grads: Sites,
        log_slice: torch.Tensor,
        direction: int,
        tree_depth: int,
        energy_current: torch.Tensor,
    ) -> _TreeInfo:
        if not isinstance(self._potential, NativePotential):
            arguments = (z, r, z_grads, log_slice, direction, tree_depth, energy_current)
            return super()._build_tree(*arguments)
        vectors = np.zeros((VECTOR_COUNT, len(z[SITE])))
        vectors[:3] = z[SITE].numpy(), r[SITE].numpy(), z_grads[SITE].numpy()
        root = self.mass_matrix_adapter._mass_matrix_sqrt_inverse[_BLOCK].numpy()
        subtree = build_subtree(
            self._potential.model,
            self._potential.rows,
            vectors,
            np.empty((tree_depth, 2, vectors.shape[1])),
            np.array(root, order="C", ndmin=2),
            float(self.step_size if direction == 1 else -self.step_size),
            energy_current.item(),
            float(self._max_sliced_energy),
            torch.rand(2**tree_depth, dtype=torch.float64).numpy(),
        )
        rows = map(torch.from_numpy, vectors)
        position, momentum, gradient, white, white_sum, proposal, proposal_gradient = rows
        # Pyro reads only the end that moved, so it stands for both.
        end = {SITE: position}, {SITE: momentum}, {_BLOCK: white}, {SITE: gradient}
        return _TreeInfo(
            *end,
            *end,
            {SITE: proposal},
            _scalar(subtree.proposal_energy),
            {SITE: proposal_gradient},
            {_BLOCK: white_sum},
            _scalar(subtree.log_weight),
            subtree.turning,
            subtree.diverging,
            _scalar(subtree.acceptance),
            subtree.steps,
        )


def transitions(
    potential: Potential, start: np.ndarray, sampling: Sampling, chain: int
) -> Generator[tuple[np.ndarray, float, int], None, None]:
    """Yield each position of a chain, its U, and the divergences since the warm-up."""
    kernel = NutsKernel(potential, sampling.max_tree_depth)
    kernel.initial_params = sites = {SITE: torch.from_numpy(start)}
    torch.default_generator.manual_seed(derived_seed(potential.posterior.spec.seed, chain))
    with pyro.validation_enabled(False):  # until the generator is closed; each switch is slow
        kernel.setup(sampling.warmup)
        while True:
            sites = kernel.sample(sites)
            yield (
                sites[SITE].numpy(),
                float(kernel._potential_energy_last),
                len(kernel._divergences),
            )
