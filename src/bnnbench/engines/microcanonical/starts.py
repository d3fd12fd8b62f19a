"""Each chain's start: random weights of its own, which Adam then fits on minibatches."""

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.engines.microcanonical.problem import Dynamics, Problem
from bnnbench.engines.schedule import ADAM_EPSILON, DECAY_FLOOR, DECAY_START

BATCH_SIZE = 128
_LEARNING_RATE = 5e-3  # in the weights' own units
_LARGEST_RATE = 0.1  # in prior SDs
_BETAS = (0.9, 0.999)
_WEIGHTS, _VELOCITIES, _BATCHES = range(1, 4)  # each use of the seed has a stream of its own


def _normal(problem: Problem, stream: int, chains: int) -> np.ndarray:
    seeds = ([problem.spec.seed, stream, chain] for chain in range(chains))
    return np.array([np.random.default_rng(s).standard_normal(problem.dimensions) for s in seeds])


def _in_prior_sds(problem: Problem, values: np.ndarray | float, most: float) -> np.ndarray:
    return values / np.maximum(problem.prior_sds, values / most)


def initial_state(problem: Problem, chains: int) -> Arrays:
    """The usual weights for the fan-in, unless the prior is narrower; σ as if they fit nothing."""
    positions, velocities = (_normal(problem, each, chains) for each in (_WEIGHTS, _VELOCITIES))
    count = len(problem.prior_sds)
    positions[:, :count] *= _in_prior_sds(problem, np.sqrt(problem.network.fan_in_variances()), 1)
    positions[:, count:] = problem.first_unknowns()
    return {
        "positions": positions,
        "velocities": velocities / np.linalg.norm(velocities, axis=1, keepdims=True),
        "moments": np.zeros((2, *positions.shape)),
    }


def optimise(
    problem: Problem, dynamics: Dynamics, state: Arrays, steps: range, total: int
) -> np.ndarray:
    """Take these of Adam's `total` steps in place, and return the last estimates of U."""
    positions, (first, second) = state["positions"], state["moments"]
    rates = np.full(problem.dimensions, _LEARNING_RATE)
    rates[: len(problem.prior_sds)] = _in_prior_sds(problem, _LEARNING_RATE, _LARGEST_RATE)
    counts = np.array(steps) + 1
    sizes = np.interp(counts / total, [DECAY_START, 1], [1, DECAY_FLOOR])
    sizes *= np.sqrt(1 - _BETAS[1] ** counts) / (1 - _BETAS[0] ** counts)
    random = np.random.default_rng([problem.spec.seed, _BATCHES, steps.start])
    batches = random.integers(len(problem.y), size=(len(steps), BATCH_SIZE))
    for size, rows in zip(sizes, batches, strict=True):
        potentials, gradients = dynamics.potential(positions, rows)
        first += (1 - _BETAS[0]) * (gradients - first)
        second += (1 - _BETAS[1]) * (gradients * gradients - second)
        positions -= size * rates * first / (np.sqrt(second) + ADAM_EPSILON)
    return potentials
