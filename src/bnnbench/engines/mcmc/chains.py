"""Pyro's NUTS (Hoffman and Gelman 2014) and Metropolis kernels on a `Potential`, and a chain."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pyro
import torch
from pyro.infer import NUTS, RandomWalkKernel
from pyro.infer.mcmc.nuts import _TreeInfo

from bnnbench.core.arrays import Arrays
from bnnbench.core.specs import Sampling
from bnnbench.engines.compiled.mcmc.subtree import VECTOR_COUNT, build_subtree
from bnnbench.engines.mcmc.potential import CompiledPotential, Potential
from bnnbench.models.torch_tools import derived_seed

Sites = dict[str, torch.Tensor]
SITE = "position"  # one site for everything, since Pyro's overhead is by the site
_SECONDS_BETWEEN_REPORTS = 0.5
_BLOCK = (SITE,)  # Pyro's key for the mass matrix and for white momenta


def _scalar(value: float) -> torch.Tensor:
    return torch.scalar_tensor(value, dtype=torch.float64)


class _KnownGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, position: torch.Tensor, potential: Potential) -> torch.Tensor:
        ctx.gradient = np.empty(len(position))
        return _scalar(potential.value(position.detach().numpy(), ctx.gradient))

    @staticmethod
    def backward(ctx: Any, *upstream: torch.Tensor) -> tuple[torch.Tensor, None]:
        return torch.from_numpy(ctx.gradient) * upstream[0], None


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
            full_mass=len(potential.network.layers) == 1,
        )
        self._potential = potential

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
        if not isinstance(self._potential, CompiledPotential):
            arguments = (z, r, z_grads, log_slice, direction, tree_depth, energy_current)
            return super()._build_tree(*arguments)
        vectors = np.zeros((VECTOR_COUNT, len(z[SITE])))
        vectors[:3] = z[SITE].numpy(), r[SITE].numpy(), z_grads[SITE].numpy()
        root = self.mass_matrix_adapter._mass_matrix_sqrt_inverse[_BLOCK].numpy()
        outcome = build_subtree(
            self._potential.model,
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


class MetropolisKernel(RandomWalkKernel):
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


def run_chain(
    kernel: NutsKernel | MetropolisKernel,
    potential: Potential,
    sampling: Sampling,
    chain: int,
    report: Callable[[int, np.ndarray], None],
) -> Arrays:
    """The kept positions and the number of divergences, from the seed and `chain` alone."""
    seed = potential.network.seed
    start = potential.start(np.random.default_rng([seed, chain]))
    kernel.initial_params = sites = {SITE: torch.from_numpy(start)}
    positions = np.empty((sampling.samples, len(start)))
    next_report = time.monotonic()
    with torch.random.fork_rng([]), pyro.validation_enabled(False):
        torch.default_generator.manual_seed(derived_seed(seed, chain))
        kernel.setup(sampling.warmup)
        for done in range(1, sampling.transitions + 1):
            sites = kernel.sample(sites)
            position = sites[SITE].numpy()
            kept, skipped = divmod(done - sampling.warmup, sampling.thinning)
            if kept > 0 and not skipped:
                positions[kept - 1] = position
            if done < sampling.transitions and time.monotonic() >= next_report:
                report(done, position)
                next_report = time.monotonic() + _SECONDS_BETWEEN_REPORTS
    divergences = len(kernel.diagnostics().get("divergences", ()))
    return {"positions": positions, "divergences": np.array(divergences)}
