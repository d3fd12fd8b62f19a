"""Markov chain Monte Carlo over the weights and σ. Predicting loads neither Pyro nor Numba.

A state has the `weights` and each unknown by chain and sample, and the diagnostics.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.specs import RunSpec, Sampling, Size
from bnnbench.engines.posterior import Potential
from bnnbench.engines.stages import Progress, Stage, run_stages
from bnnbench.methods.context import FitContext
from bnnbench.methods.costs import Cost, network_cost
from bnnbench.methods.mixing import mixing
from bnnbench.methods.posterior import Approximation, PosteriorSettings

_JUDGED_ROWS = 512  # ranking the draws of each takes several milliseconds
_PROPOSALS = 3  # their stream of the seed's random numbers
_FIRST_STEP_SIZE, _BEST_ACCEPTANCE = 0.1, 0.234  # of a random walk in many dimensions
_FASTEST_ADAPTATION, _SLOWEST_ADAPTATION = 0.1, 0.001

# Each is a position, its U, and the divergences so far.
Transitions = Generator[tuple[np.ndarray, float, int], None, None]


@dataclass
class _MarkovChains(PosteriorSettings, Approximation, ABC):
    reads = ("architecture", "sigma", "prior", "sampling", "evaluation")
    tasks = ("regression",)
    uses_gpu = False

    @abstractmethod
    def transitions(
        self, potential: Potential, start: np.ndarray, sampling: Sampling, chain: int
    ) -> Transitions:
        """Run one chain. Its random numbers depend on the seed and `chain` alone."""

    def gradients(self, sampling: Sampling) -> int:
        """Return the most gradients that one transition takes."""
        return 1

    def cost(self, spec: RunSpec, size: Size) -> Cost:
        sampling = spec.sampling or Sampling()
        sweeps = sampling.chains * sampling.transitions * self.gradients(sampling)
        full_batches = replace(spec.training, epochs=sweeps, batch_size=size.train_rows)
        cost = network_cost(replace(spec, training=full_batches), size)
        kept = 32 * sampling.chains * sampling.samples * cost.parameters
        return cost._replace(bytes=cost.bytes + kept, steps=0)

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        sampling = context.spec.sampling or Sampling()
        potential = self._potential(x, y, replace(context, device="cpu"), is_precise=True)
        posterior, chains = potential.posterior, sampling.chains
        starts = posterior.start(chains, from_prior=True)  # which spreads the chains

        def run_chain(chain: int, state: Arrays, done: int) -> Progress:
            """A chain that was stopped starts again, since its adaptation is not saved."""
            with closing(self.transitions(potential, starts[chain], sampling, chain)) as every:
                for done in range(1, sampling.transitions + 1):
                    position, value, state["divergences"][chain] = next(every)
                    kept, skipped = divmod(done - sampling.warmup, sampling.thinning)
                    if kept > 0 and not skipped:
                        state["positions"][chain, kept - 1] = position
                    yield done, value

        def load(saved: Arrays | None) -> Arrays:
            room = np.zeros((chains, sampling.samples, posterior.dimensions))
            return saved or {"positions": room, "divergences": np.zeros(chains)}

        stages = [Stage(sampling.transitions, partial(run_chain, each)) for each in range(chains)]
        final = run_stages(stages, load, dict.copy, context.monitor)
        draws = posterior.unpack(final["positions"])
        weights, *unknowns = draws.values()
        found = mixing(np.dstack([posterior.monitored(weights, _JUDGED_ROWS, context), *unknowns]))
        found["divergences"] = final["divergences"].sum()
        diagnostics = {name: np.array(value) for name, value in found.items()}
        self.restore(draws | self.measured(y, context.target.support) | diagnostics, context)

    def _draws(self, state: Arrays, spec: RunSpec) -> Arrays:
        """Take draws that are evenly spaced through the chains."""
        shape = state["weights"].shape[:2]
        count = min(spec.evaluation.draws, math.prod(shape))
        chosen = np.unravel_index(np.arange(count) * math.prod(shape) // count, shape)
        return {name: values[chosen] if values.ndim else values for name, values in state.items()}


@dataclass
class Nuts(_MarkovChains):
    """The No-U-Turn sampler (Hoffman and Gelman 2014)."""

    def gradients(self, sampling: Sampling) -> int:
        return 2**sampling.max_tree_depth

    def transitions(
        self, potential: Potential, start: np.ndarray, sampling: Sampling, chain: int
    ) -> Transitions:
        from bnnbench.engines.posterior import nuts

        return nuts.transitions(potential, start, sampling, chain)


@dataclass
class Metropolis(_MarkovChains):
    """A random walk, whose step size adapts during the warm-up."""

    def transitions(
        self, potential: Potential, start: np.ndarray, sampling: Sampling, chain: int
    ) -> Transitions:
        def value_at(position: np.ndarray) -> float:
            return float(potential.values(potential.xp.asarray(position[None]))[0])

        random = np.random.default_rng([potential.posterior.spec.seed, _PROPOSALS, chain])
        position, value, size = start, value_at(start), _FIRST_STEP_SIZE
        for number in range(sampling.transitions):
            proposal = random.normal(position, size)
            proposed = value_at(proposal)
            chance = math.exp(value - proposed) if proposed > value else 1.0
            if random.random() < chance:
                position, value = proposal, proposed
            if number < sampling.warmup:
                # If the adaptation slowed from the start, it would not reach a narrow posterior.
                speed = _FASTEST_ADAPTATION / math.sqrt(1 + max(number - sampling.warmup // 2, 0))
                size *= math.exp(max(speed, _SLOWEST_ADAPTATION) * (chance - _BEST_ACCEPTANCE))
            yield position, value, 0
