"""Markov chain Monte Carlo over the weights and σ. Predicting loads neither Pyro nor Numba."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.specs import RunSpec, Sampling, Size
from bnnbench.distributions.base import Predictive
from bnnbench.engines.choice import choose
from bnnbench.engines.mcmc import ENGINES
from bnnbench.engines.microcanonical.problem import Problem
from bnnbench.methods.context import FitContext
from bnnbench.methods.costs import Cost, network_cost
from bnnbench.methods.mixing import mixing
from bnnbench.methods.posterior import PosteriorSettings, sampled_summary
from bnnbench.models.networks import Network

if TYPE_CHECKING:
    from bnnbench.engines.mcmc.potential import Potential

_JUDGED_ROWS = 512  # ranking the draws of each takes several milliseconds


def diagnose(
    network: Network, draws: Arrays, x: np.ndarray, context: FitContext
) -> dict[str, float]:
    """The worst R-hat and sample sizes, over the unknowns and the outputs at evenly spaced rows.

    Weights are not judged: chains that predict alike may number their hidden units differently.
    """
    weights, *unknowns = draws.values()
    f = network.evaluator(np.concatenate(weights), context)(x[:: -(-len(x) // _JUDGED_ROWS)])
    return mixing(np.dstack([f.reshape(*weights.shape[:2], -1), *unknowns]))


@dataclass
class _Chains(PosteriorSettings, ABC):
    reads = ("architecture", "sigma", "prior", "sampling", "evaluation")
    tasks = ("regression",)
    engines = ENGINES

    @abstractmethod
    def kernel(self, potential: "Potential", sampling: Sampling) -> Any:
        """A new one of Pyro's, for one chain."""

    def gradients(self, sampling: Sampling) -> int:
        """The most that one transition takes."""
        return 1

    def cost(self, spec: RunSpec, size: Size) -> Cost:
        sampling = spec.sampling or Sampling()
        sweeps = sampling.chains * sampling.transitions * self.gradients(sampling)
        full_batches = replace(spec.training, epochs=sweeps, batch_size=size.train_rows)
        cost = network_cost(replace(spec, training=full_batches), size)
        kept = 32 * sampling.chains * sampling.samples * cost.parameters
        return cost._replace(bytes=cost.bytes + kept, steps=0)

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        """A checkpoint holds the chains that have finished."""
        from bnnbench.engines.mcmc.chains import run_chain

        spec, sampling = context.spec, context.spec.sampling or Sampling()
        floor = self.floor_for(y)
        problem = Problem(x, y, spec, self.noise_model(spec, floor), self.temperature)
        potential = choose(ENGINES, spec, "cpu").load("potential")(problem)
        length, finished = sampling.transitions, context.monitor.resume() or {}

        def report(chain: int, done: int, position: np.ndarray) -> None:
            progress = (chain * length + done, sampling.chains * length)
            context.monitor.report(*progress, potential.value(position), finished.copy)

        for chain in range(len(finished.get("positions", ())), sampling.chains):
            kernel = self.kernel(potential, sampling)
            result = run_chain(kernel, potential, sampling, chain, partial(report, chain))
            finished |= {name: np.stack([*finished.get(name, ()), result[name]]) for name in result}
            report(chain, length, result["positions"][-1])
        draws = potential.unpack(finished["positions"])
        diagnostics = diagnose(potential.network, draws, x, context)
        diagnostics["divergences"] = float(finished["divergences"].sum())
        if (
            self.likelihood != "heteroscedastic"
        ):  # format 1's name, under which a fixed σ is kept too
            draws["sigmas"] = draws.pop("sigma", np.full(draws["weights"].shape[:2], context.sigma))
        self.restore(draws | floor | {n: np.array(v) for n, v in diagnostics.items()}, context)

    def restore(self, state: Arrays, context: FitContext) -> None:
        """Predictions use draws that are evenly spaced through the chains."""
        self._state, self._fixed_sigma, shape = state, context.sigma, state["weights"].shape[:2]
        self._draws = {"sigma" if name == "sigmas" else name: v for name, v in state.items()}
        count = min(context.spec.evaluation.draws, math.prod(shape))
        chosen = np.unravel_index(np.arange(count) * math.prod(shape) // count, shape)
        used = {
            name: values[chosen] if values.ndim else values for name, values in self._draws.items()
        }
        self._predict = self.predictor(used, context)

    def predict(self, x: np.ndarray) -> Predictive:
        return self._predict(x)

    def state(self) -> Arrays:
        """`weights`, and any `sigmas` and `df`, by chain and sample; and the diagnostics."""
        return self._state

    def summary(self) -> dict[str, float]:
        return sampled_summary(self._draws, self._fixed_sigma)


@dataclass
class Nuts(_Chains):
    """The No-U-Turn sampler (Hoffman and Gelman 2014)."""

    def gradients(self, sampling: Sampling) -> int:
        return 2**sampling.max_tree_depth

    def kernel(self, potential: "Potential", sampling: Sampling) -> Any:
        from bnnbench.engines.mcmc.chains import NutsKernel

        return NutsKernel(potential, sampling.max_tree_depth)


@dataclass
class Metropolis(_Chains):
    """A random walk."""

    def kernel(self, potential: "Potential", sampling: Sampling) -> Any:
        from bnnbench.engines.mcmc.chains import MetropolisKernel

        return MetropolisKernel(potential)
