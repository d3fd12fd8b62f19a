"""Markov chain Monte Carlo over the weights and σ. Predicting loads neither Pyro nor Numba."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bnnbench.core.predictive import Draws
from bnnbench.core.specs import RunSpec, Sampling, Size
from bnnbench.core.splits import Arrays, Split
from bnnbench.engines.choice import choose
from bnnbench.engines.mcmc import ENGINES
from bnnbench.methods.context import FitContext
from bnnbench.methods.costs import Cost, network_cost
from bnnbench.methods.mixing import mixing
from bnnbench.models.networks import Network

if TYPE_CHECKING:
    from bnnbench.engines.mcmc.potential import Potential

_JUDGED_ROWS = 512  # ranking the draws of each takes several milliseconds


def diagnose(
    network: Network, weights: np.ndarray, sigmas: np.ndarray, x: np.ndarray, context: FitContext
) -> dict[str, float]:
    """The worst R-hat and sample sizes, over σ and the predictions at evenly spaced rows of `x`.

    Weights are not judged: chains that predict alike may number their hidden units differently.
    """
    f = network.evaluator(np.concatenate(weights), context)(x[:: -(-len(x) // _JUDGED_ROWS)])
    return mixing(np.dstack([f.reshape(*sigmas.shape, -1), sigmas]))


class _Chains(ABC):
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
        potential = choose(ENGINES, spec, "cpu").load("potential")(Split(x, y), spec)
        length, finished = sampling.transitions, context.monitor.resume() or {}

        def report(chain: int, done: int, position: np.ndarray) -> None:
            progress = (chain * length + done, sampling.chains * length)
            context.monitor.report(*progress, potential.value(position), finished.copy)

        for chain in range(len(finished.get("positions", ())), sampling.chains):
            kernel = self.kernel(potential, sampling)
            result = run_chain(kernel, potential, sampling, chain, partial(report, chain))
            finished |= {name: np.stack([*finished.get(name, ()), result[name]]) for name in result}
            report(chain, length, result["positions"][-1])
        weights, sigmas = potential.unpack(finished["positions"])
        diagnostics = diagnose(potential.network, weights, sigmas, x, context)
        diagnostics["divergences"] = float(finished["divergences"].sum())
        state = {name: np.array(value) for name, value in diagnostics.items()}
        self.restore({"weights": weights, "sigmas": sigmas} | state, context)

    def restore(self, state: Arrays, context: FitContext) -> None:
        """Predictions use draws that are evenly spaced through the chains."""
        self._state, self._fixed_sigma, sigmas = state, context.sigma, state["sigmas"]
        count = min(context.spec.evaluation.draws, sigmas.size)
        chosen = np.unravel_index(np.arange(count) * sigmas.size // count, sigmas.shape)
        network = Network.of(context.spec, context.inputs)
        self._outputs = network.evaluator(state["weights"][chosen], context)
        self._noise_variances = sigmas[chosen][:, None] ** 2

    def predict(self, x: np.ndarray) -> Draws:
        return Draws(self._outputs(x)[..., 0], 0.0, self._noise_variances)

    def state(self) -> Arrays:
        """`weights` by chain, sample and weight; `sigmas` likewise; and the diagnostics."""
        return self._state

    def summary(self) -> dict[str, float]:
        fixed, sigmas = self._fixed_sigma, self._state["sigmas"]
        mean, sd = (fixed, 0.0) if fixed else (sigmas.mean(), sigmas.std(ddof=1))
        diagnostics = {name: float(value) for name, value in self._state.items() if not value.ndim}
        return {"sigma": float(mean), "sigma_sd": float(sd)} | diagnostics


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
