"""`nuts` and `metropolis`, by `spec.method`. Predicting loads neither Pyro nor Numba."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bnnbench.core.specs import RunSpec, Sampling
from bnnbench.methods.interface import Arrays, Context, Fit, Monitor, TrainingData
from bnnbench.methods.mcmc.posterior import DIAGNOSTICS, SampledPosterior, mixing

if TYPE_CHECKING:
    from bnnbench.engines.mcmc.potential import Potential


def _run_chains(potential: "Potential", spec: RunSpec, monitor: Monitor) -> Arrays:
    """Each chain's results, stacked. A checkpoint holds the chains that have finished."""
    from bnnbench.engines.mcmc.chains import run_chain, transition_count

    sampling = spec.sampling or Sampling()
    length = transition_count(sampling)
    finished = monitor.resume() or {}

    def report(chain: int, done: int, position: np.ndarray) -> None:
        loss = potential.value(position)
        monitor.report(chain * length + done, sampling.chains * length, loss, finished.copy)

    for chain in range(len(finished.get("positions", ())), sampling.chains):
        result = run_chain(potential, spec, sampling, chain, partial(report, chain))
        finished |= {name: np.stack([*finished.get(name, ()), result[name]]) for name in result}
        report(chain, length, result["positions"][-1])
    return finished


def fit(data: TrainingData, spec: RunSpec, context: Context) -> Fit:
    from bnnbench.engines.mcmc.potential import Potential

    potential = Potential(data.train, spec)
    chains = _run_chains(potential, spec, context.monitor)
    weights, sigmas = potential.unpack(chains["positions"])
    diagnostics = mixing(spec, weights, sigmas, data.train.x)
    diagnostics["divergences"] = float(chains["divergences"].sum())
    return Fit(SampledPosterior(spec, weights, sigmas, diagnostics), {})


def restore(arrays: Arrays, spec: RunSpec, context: Context) -> SampledPosterior:
    diagnostics = {name: float(arrays[name]) for name in DIAGNOSTICS}
    return SampledPosterior(spec, arrays["weights"], arrays["sigmas"], diagnostics)
