"""Pyro's NUTS (Hoffman and Gelman 2014) and random-walk Metropolis kernels, on a `Potential`."""

from typing import Any

import numpy as np
import torch
from pyro.infer import NUTS, RandomWalkKernel
from pyro.infer.mcmc.nuts import _TreeInfo

from bnnbench.engines.compiled.mcmc.subtree import VECTOR_COUNT, build_subtree
from bnnbench.engines.mcmc.potential import Potential

Sites = dict[str, torch.Tensor]
SITE = "position"  # one site for everything, since Pyro's overhead is by the site
_BLOCK = (SITE,)  # Pyro's key for the mass matrix and for white momenta


def _scalar(value: float) -> torch.Tensor:
    return torch.scalar_tensor(value, dtype=torch.float64)


class _KnownGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, position: torch.Tensor, potential: Potential) -> torch.Tensor:
        value, ctx.gradient = potential.value_and_gradient(position.detach().numpy())
        return _scalar(value)

    @staticmethod
    def backward(ctx: Any, *upstream: torch.Tensor) -> tuple[torch.Tensor, None]:
        return torch.from_numpy(ctx.gradient) * upstream[0], None


class Nuts(NUTS):
    """Pyro draws the momenta, doubles the trajectory and adapts; each doubling runs compiled.

    Pyro's own leapfrog step costs about a hundred times the gradient of a small network.
    """

    def __init__(self, potential: Potential, max_tree_depth: int, full_mass: bool) -> None:
        super().__init__(
            potential_fn=lambda sites: _KnownGradient.apply(sites[SITE], potential),
            max_tree_depth=max_tree_depth,
            full_mass=full_mass,
        )
        self._model = potential.model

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
        vectors = np.zeros((VECTOR_COUNT, len(z[SITE])))
        vectors[:3] = z[SITE].numpy(), r[SITE].numpy(), z_grads[SITE].numpy()
        root = self.mass_matrix_adapter._mass_matrix_sqrt_inverse[_BLOCK].numpy()
        outcome = build_subtree(
            self._model,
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
            _scalar(outcome.proposal_energy),
            {SITE: proposal_gradient},
            {_BLOCK: white_sum},
            _scalar(outcome.log_weight),
            outcome.turning,
            outcome.diverging,
            _scalar(outcome.acceptance),
            outcome.steps,
        )


class Metropolis(RandomWalkKernel):
    """Pyro's step size adapts at a rate that decays too soon to reach a narrow posterior.

    So the decay is put off for the first half of the warm-up.
    """

    def __init__(self, potential: Potential) -> None:
        super().__init__(model=None)
        self.potential_fn = lambda sites: _scalar(potential.value(sites[SITE].numpy()))

    def setup(self, warmup_steps: int, *args: Any, **kwargs: Any) -> None:
        self._undecayed_steps = warmup_steps // 2
        self._warmup_steps = warmup_steps - self._undecayed_steps
        self._energy_last = self.potential_fn(self.initial_params)

    def sample(self, params: Sites) -> Sites:
        params = super().sample(params)
        if self._undecayed_steps:
            self._undecayed_steps -= 1
            self._t = 0
        return params
