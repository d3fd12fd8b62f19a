"""One chain, from its start to its kept draws."""

import time
from collections.abc import Callable

import numpy as np
import pyro
import torch

from bnnbench.core.specs import RunSpec, Sampling
from bnnbench.engines.mcmc.kernels import SITE, Metropolis, Nuts
from bnnbench.engines.mcmc.potential import Potential
from bnnbench.methods.interface import Arrays
from bnnbench.models.torch_tools import derived_seed

_SECONDS_BETWEEN_REPORTS = 0.5


def transition_count(sampling: Sampling) -> int:
    return sampling.warmup + sampling.samples * sampling.thinning


def run_chain(
    potential: Potential,
    spec: RunSpec,
    sampling: Sampling,
    chain: int,
    report: Callable[[int, np.ndarray], None],
) -> Arrays:
    """The kept positions and the number of divergences, from the seed and `chain` alone."""
    start = potential.start(np.random.default_rng([spec.seed, chain]))
    # A linear model's posterior is about Gaussian, so a full mass matrix undoes its correlations.
    kernel = (
        Metropolis(potential)
        if spec.method == "metropolis"
        else Nuts(potential, sampling.max_tree_depth, full_mass=spec.architecture.depth == 0)
    )
    kernel.initial_params = sites = {SITE: torch.from_numpy(start)}
    positions = np.empty((sampling.samples, len(start)))
    next_report = time.monotonic()
    with torch.random.fork_rng([]), pyro.validation_enabled(False):
        torch.default_generator.manual_seed(derived_seed(spec.seed, chain))
        kernel.setup(sampling.warmup)
        for done in range(1, transition_count(sampling) + 1):
            sites = kernel.sample(sites)
            position = sites[SITE].numpy()
            kept, skipped = divmod(done - sampling.warmup, sampling.thinning)
            if kept > 0 and not skipped:
                positions[kept - 1] = position
            if done < transition_count(sampling) and time.monotonic() >= next_report:
                report(done, position)
                next_report = time.monotonic() + _SECONDS_BETWEEN_REPORTS
    divergences = len(kernel.diagnostics().get("divergences", ()))
    return {"positions": positions, "divergences": np.array(divergences)}
