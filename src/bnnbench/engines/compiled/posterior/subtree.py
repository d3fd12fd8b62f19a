"""One doubling of a NUTS trajectory, as a loop over its leapfrog steps.

This gives what Pyro's recursion does: multinomial sampling, and the U-turn criterion of Betancourt
(2017) on every balanced subtree. Momenta are *white* once multiplied by R, where RᵀR is the inverse
mass matrix.
"""

import math
from typing import NamedTuple

import numpy as np

from bnnbench.compiling.compiler import entry_point, kernel
from bnnbench.engines.compiled.perceptron.layout import Rows
from bnnbench.engines.compiled.posterior.potential import CompiledPosterior, potential
from bnnbench.engines.compiled.posterior.vectors import add, assign, dot

# The rows of a subtree's `vectors`. The first four are those of the moving end.
POSITION, MOMENTUM, GRADIENT, WHITE, WHITE_SUM, PROPOSAL, PROPOSAL_GRADIENT = range(7)
VECTOR_COUNT = 7


class Subtree(NamedTuple):
    proposal_energy: float
    log_weight: float
    turning: bool
    diverging: bool
    acceptance: float  # summed over the steps
    steps: int


@kernel
def _multiply(root: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to R times the values. With a diagonal R, that may be in place."""
    if len(root) == 1:
        for i in range(len(out)):
            out[i] = root[0, i] * values[i]
    else:
        for i in range(len(root)):
            out[i] = dot(root[i], values)


@kernel
def _leapfrog(
    model: CompiledPosterior, rows: Rows, vectors: np.ndarray, root: np.ndarray, size: float
) -> float:
    """Move the end one step, and return its potential energy."""
    position, momentum, white = vectors[POSITION], vectors[MOMENTUM], vectors[WHITE]
    add(momentum, -0.5 * size, vectors[GRADIENT])
    _multiply(root, momentum, white)
    if len(root) == 1:
        _multiply(root, white, white)
        add(position, size, white)
    else:
        for i in range(len(root)):
            add(position, size * white[i], root[i])
    value = potential(model, rows, position, vectors[GRADIENT], np.bool_(True))
    add(momentum, -0.5 * size, vectors[GRADIENT])
    _multiply(root, momentum, white)
    return value


@kernel
def _is_turning(first: np.ndarray, sum_before: np.ndarray, vectors: np.ndarray) -> bool:
    last, at_first, at_last = vectors[WHITE], 0.0, 0.0
    for i in range(len(first)):
        between = vectors[WHITE_SUM, i] - sum_before[i] - 0.5 * (first[i] + last[i])
        at_first += first[i] * between
        at_last += last[i] * between
    return at_first <= 0 or at_last <= 0


@entry_point
def build_subtree(
    model: CompiledPosterior,
    rows: Rows,
    vectors: np.ndarray,
    marks: np.ndarray,
    root: np.ndarray,
    size: float,
    first_energy: float,
    largest_error: float,
    uniforms: np.ndarray,
) -> Subtree:
    """Take a step for each of the 2^depth `uniforms`, or stop at a U-turn or a divergence.

    `root` is R, or its diagonal as one row. `marks` is (depth, 2, parameters): for the open subtree
    of each size, its first white momentum and the sum of those before it.
    """
    proposal_energy, log_weight, acceptance = math.inf, -math.inf, 0.0
    turning = diverging = False
    steps = 0
    while steps < len(uniforms) and not (turning or diverging):
        value = _leapfrog(model, rows, vectors, root, size)
        error = value + 0.5 * dot(vectors[WHITE], vectors[WHITE]) - first_energy
        diverging = not error <= largest_error
        for level in range(len(marks)):
            if steps % (2 << level) == 0:
                assign(marks[level, 0], 1.0, vectors[WHITE])
                assign(marks[level, 1], 1.0, vectors[WHITE_SUM])
        add(vectors[WHITE_SUM], 1.0, vectors[WHITE])
        if not diverging:
            acceptance += math.exp(-max(error, 0.0))
            log_weight = np.logaddexp(log_weight, -error)
            if uniforms[steps] < math.exp(-error - log_weight):
                proposal_energy = value
                assign(vectors[PROPOSAL], 1.0, vectors[POSITION])
                assign(vectors[PROPOSAL_GRADIENT], 1.0, vectors[GRADIENT])
        steps += 1
        for level in range(len(marks)):
            if steps % (2 << level) == 0:
                turning |= _is_turning(marks[level, 0], marks[level, 1], vectors)
    return Subtree(proposal_energy, log_weight, turning, diverging, acceptance, steps)
