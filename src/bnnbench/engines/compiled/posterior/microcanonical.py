"""The steps of `engines.posterior.microcanonical`, a whole stretch at a time in compiled code."""

import math

import numpy as np

from bnnbench.compiling.compiler import (
    FLUSH_DENORMALS,
    aligned,
    entry_point,
    kernel,
    swap_denormal_mode,
)
from bnnbench.engines.compiled.perceptron.layout import Rows
from bnnbench.engines.compiled.posterior.engine import NativePotential
from bnnbench.engines.compiled.posterior.potential import CompiledPosterior, potential
from bnnbench.engines.compiled.posterior.vectors import add, assign, dot
from bnnbench.engines.compiled.random import BLOCK, TRAINING, fill_normal
from bnnbench.engines.posterior.microcanonical import OUTER_KICK, Chains


@entry_point
def refreshment(normals: np.ndarray, seed: int, chain: int, step: int, half: int) -> None:
    """Draw the standard normal numbers for one half of a step. Their count is a whole BLOCK."""
    fill_normal(normals, len(normals), (seed, TRAINING, step, chain), half)


@kernel
def _refresh(velocity: np.ndarray, normals: np.ndarray, sd: float) -> None:
    add(velocity, sd, normals)
    factor = 1 / math.sqrt(dot(velocity, velocity))
    for i in range(len(velocity)):
        velocity[i] *= factor


@kernel
def _kick(velocity: np.ndarray, gradient: np.ndarray, time: float) -> float:
    """Return the change in kinetic energy. The new length is known, which spares a pass."""
    freedom, size = len(velocity) - 1, max(math.sqrt(dot(gradient, gradient)), 1e-300)
    delta, c = time * size / freedom, -dot(velocity, gradient) / size
    zeta = math.exp(-delta)
    length = 1 + c + (1 - c) * zeta * zeta
    kept, turned = 2 * zeta / length, (1 - zeta) * (1 + zeta + c * (1 - zeta)) / (length * size)
    for i in range(len(velocity)):
        velocity[i] = kept * velocity[i] - turned * gradient[i]
    return freedom * (delta + math.log(length / 2))


@entry_point
def _run_steps(
    model: CompiledPosterior,
    rows: Rows,
    chains: Chains,
    before: np.ndarray,
    normals: np.ndarray,
    seed: int,
    first_step: int,
    limit: float,
    errors: np.ndarray,
) -> None:
    """Fill `errors`, which is (chains, steps). `before` is room to undo a step from."""
    mode = swap_denormal_mode(FLUSH_DENORMALS)
    for chain in range(len(errors)):
        position, velocity = chains.positions[chain], chains.velocities[chain]
        gradient, size = chains.gradients[chain], chains.step_sizes[chain]
        sd = math.sqrt(math.expm1(size / chains.lengths[chain]) / len(position))
        for index in range(errors.shape[1]):
            assign(before[0], 1.0, position)
            assign(before[1], 1.0, velocity)
            assign(before[2], 1.0, gradient)
            refreshment(normals, seed, chain, first_step + index, np.int64(0))
            _refresh(velocity, normals, sd)
            error, value = _kick(velocity, gradient, OUTER_KICK * size), 0.0
            for share in (1 - 2 * OUTER_KICK, OUTER_KICK):
                add(position, size / 2, velocity)
                value = potential(model, rows, position, gradient, np.bool_(True))
                error += _kick(velocity, gradient, share * size)
            error += value - chains.potentials[chain]
            if abs(error) <= limit:
                refreshment(normals, seed, chain, first_step + index, np.int64(1))
                _refresh(velocity, normals, sd)
                chains.potentials[chain], errors[chain, index] = value, error
            else:
                assign(position, 1.0, before[0])
                assign(velocity, -1.0, before[1])
                assign(gradient, 1.0, before[2])
                errors[chain, index] = math.inf
    swap_denormal_mode(mode)


def advance(native: NativePotential, chains: Chains, steps: range, limit: float) -> np.ndarray:
    """Move the chains in place, and return the errors in energy as (chains, steps)."""
    (count, dimensions), seed = chains.positions.shape, native.posterior.spec.seed
    room = np.empty((3, dimensions)), aligned(math.ceil(dimensions / BLOCK) * BLOCK)
    errors = np.empty((count, len(steps)))
    _run_steps(native.model, native.rows, chains, *room, seed, steps.start, float(limit), errors)
    return errors
