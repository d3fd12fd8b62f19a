"""A run from start to end, whatever its engine: optimise, tune ε and L, then keep draws.

The chains go through it together, a short stretch at a time. Tuning happens between stretches, so
it is written once, and any of those points can be a checkpoint.
"""

import math
from typing import NamedTuple

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Monitor
from bnnbench.core.errors import DivergedError
from bnnbench.engines.microcanonical.problem import Chains, Dynamics, Problem
from bnnbench.engines.microcanonical.starts import initial_state, optimise

_ADAM_STRETCH, _TUNING_STRETCH, _SAMPLING_STRETCH = 200, 10, 50  # steps
_FIRST_STEP_SIZE = 1e-3
# Tuning begins with long steps, which leave the start quickly, and ends with those asked for.
_ROUGH_VARIANCE = 0.5
_SHRINKING = (0.6, 0.8)  # the shares of tuning between which the one gives way to the other
_COARSE_GAIN, _FINE_GAIN = 0.5, 0.1  # how much of the correction that a stretch suggests is made
_SPREAD_FROM = 0.5  # the share of tuning after which the positions' spread is measured
_FEWEST_STEPS_A_LENGTH = 2


class Budget(NamedTuple):
    chains: int
    start_steps: int
    tuning_steps: int
    sampling_steps: int
    energy_variance: float  # of a step's error, for each coordinate
    draws: int  # kept from each chain; at most `sampling_steps`


def _divergence_limit(dimensions: int) -> float:
    """An error in energy of 1,000, or more where that would be ordinary."""
    return max(1000, 20 * math.sqrt(dimensions * _ROUGH_VARIANCE))


def _launch(state: Arrays, dynamics: Dynamics, budget: Budget) -> None:
    chains, dimensions = state["positions"].shape
    state["potentials"], state["gradients"] = dynamics.potential(state["positions"])
    if not np.isfinite(state["potentials"]).all() or not np.isfinite(state["gradients"]).all():
        raise DivergedError(
            "The posterior is not finite where the chains start. Check that σ, the prior and the "
            "temperature suit the scale of the data."
        )
    state["step_sizes"] = np.full(chains, _FIRST_STEP_SIZE)
    state["lengths"] = np.full(chains, math.sqrt(dimensions))
    state["moments"][:] = 0  # from here on, the positions' sums and sums of squares
    state["summed"], state["divergences"] = np.array(0), np.array(0)
    state["draws"] = np.zeros((chains, budget.draws, dimensions), np.float32)
    state["log_likelihoods"] = np.zeros((chains, budget.draws))


def _tune(state: Arrays, errors: np.ndarray, variance: float, progress: float) -> None:
    """The errors' variance grows as ε⁶. L ends as the width of the region that a chain explores."""
    positions, sizes, moments = state["positions"], state["step_sizes"], state["moments"]
    wanted = np.exp(np.interp(progress, _SHRINKING, np.log([_ROUGH_VARIANCE, variance])))
    excess = np.square(errors).mean(axis=1) / (positions.shape[1] * wanted) + 1e-30
    if progress < _SHRINKING[1]:
        sizes *= np.exp(-_COARSE_GAIN * np.clip(np.log(excess) / 6, -1, 1))
    else:  # a logarithm would overlook the rare large errors, which cause most of the bias
        sizes *= np.exp(-_FINE_GAIN * np.minimum((excess - 1) / 6, 1))
    if progress > _SPREAD_FROM:
        moments[0] += positions
        moments[1] += positions * positions
        state["summed"] += 1
    if progress == 1:
        mean, square = moments / state["summed"]
        state["lengths"] = np.sqrt(np.maximum(square - mean * mean, 0).sum(axis=1))
    state["lengths"] = np.maximum(state["lengths"], _FEWEST_STEPS_A_LENGTH * sizes)


def _keep(problem: Problem, state: Arrays, draw: int) -> None:
    z, t = np.split(state["positions"], [len(problem.prior_sds)], axis=1)
    _, shapes, rates = problem.unknowns.T
    prior = problem.weight_prior.at(z) + (rates * np.exp(t) - shapes * t).sum(axis=1)
    state["draws"][:, draw] = state["positions"]
    state["log_likelihoods"][:, draw] = problem.temperature * (prior - state["potentials"])


def run_chains(
    problem: Problem,
    dynamics: Dynamics,
    budget: Budget,
    monitor: Monitor,
    for_start: Dynamics | None = None,
) -> Arrays:
    """The final state: `Chains`, the `draws` with their `log_likelihoods`, and `divergences`.

    Progress counts the sampler's steps alone, since Adam's cost so much less. `for_start` is what
    Adam minimises, if that differs.
    """
    state = monitor.resume() or initial_state(problem, budget.chains) | {"done": np.zeros(2, int)}
    state = {name: np.array(values) for name, values in state.items()}
    done, tuning = state["done"], budget.tuning_steps  # of Adam's steps, and of the sampler's
    total, limit = tuning + budget.sampling_steps, _divergence_limit(problem.dimensions)
    kept = tuning + np.arange(1, budget.draws + 1) * budget.sampling_steps // budget.draws

    def report(potentials: np.ndarray) -> None:
        monitor.report(int(done[1]), total, potentials.mean() / len(problem.y), state.copy)

    def advance(stop: int) -> np.ndarray:
        steps, done[1] = range(done[1], stop), stop
        return dynamics.advance(Chains(*(state[name] for name in Chains._fields)), steps, limit)

    while done[0] < budget.start_steps:
        steps = range(done[0], min(done[0] + _ADAM_STRETCH, budget.start_steps))
        done[0] = steps.stop
        report(optimise(problem, for_start or dynamics, state, steps, budget.start_steps))
    if not done[1]:
        _launch(state, dynamics, budget)
    while done[1] < tuning:
        errors = advance(min(done[1] + _TUNING_STRETCH, tuning))
        _tune(state, errors, budget.energy_variance, done[1] / tuning)
        report(state["potentials"])
    while done[1] < total:
        draw = int(np.searchsorted(kept, done[1], side="right"))
        errors = advance(min(done[1] + _SAMPLING_STRETCH, kept[draw]))
        state["divergences"] += np.isinf(errors).sum()
        if done[1] == kept[draw]:
            _keep(problem, state, draw)
        report(state["potentials"])
    return state
