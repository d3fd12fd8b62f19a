"""Steps of microcanonical Langevin dynamics, for any engine. `native` also has them compiled.

The velocity u has unit length. With d coordinates, e = −∇U / ‖∇U‖ and c = u·e, the moves are

    drift(h)    position += h u
    kick(h)     u ∝ 2ζ u + (1 − ζ)(1 + ζ + c (1 − ζ)) e,  where ζ = exp(−δ), δ = h ‖∇U‖ / (d − 1)
    refresh(h)  u ∝ u + N(0, (exp(2h / L) − 1) / d)

and a kick adds (d − 1)(δ + log((1 + c + (1 − c) ζ²) / 2)) to the kinetic energy. One step is

    refresh(ε/2) kick(λε) drift(ε/2) kick((1 − 2λ)ε) drift(ε/2) kick(λε) refresh(ε/2).

Nothing corrects its error in the energy, so ε is tuned to keep that small. A step whose error
passes a limit has diverged: it is undone, and the velocity is reversed. Nothing here branches on a
number, so the host never waits for a device.
"""

import math
from typing import Any, NamedTuple

from bnnbench.engines.posterior import Potential
from bnnbench.models.networks import Array

OUTER_KICK = 0.1931833275037836  # McLachlan's λ, which minimises the leading error
REFRESHMENTS = 2  # their stream of the seed's random numbers


class Chains(NamedTuple):
    """The state of all chains. Each array has the chains as its first dimension."""

    positions: Array
    velocities: Array
    potentials: Array  # U
    gradients: Array
    step_sizes: Array  # ε
    lengths: Array  # L, the distance over which a velocity is forgotten


def unit(xp: Any, vectors: Array) -> Array:
    """Scale each row to a length of 1."""
    return vectors / xp.linalg.norm(vectors, axis=1, keepdims=True)


def _kick(xp: Any, velocities: Array, gradients: Array, time: Array) -> tuple[Array, Array]:
    """Return the new velocities, and the changes in kinetic energy."""
    freedom = velocities.shape[1] - 1
    size = xp.linalg.norm(gradients, axis=1, keepdims=True).clip(min=1e-300)
    downhill, delta = gradients / -size, time * size / freedom
    c, zeta = (velocities * downhill).sum(1, keepdims=True), xp.exp(-delta)
    turned = 2 * zeta * velocities + (1 - zeta) * (1 + zeta + c * (1 - zeta)) * downhill
    return unit(xp, turned), freedom * (delta + xp.log((1 + c + (1 - c) * zeta**2) / 2))[:, 0]


def step(potential: Potential, chains: Chains, normals: tuple[Array, Array], limit: float) -> Array:
    """Move the chains one step in place, and return their errors in energy."""
    xp, positions, size = potential.xp, chains.positions, chains.step_sizes[:, None]
    sd = (xp.expm1(size / chains.lengths[:, None]) / positions.shape[1]) ** 0.5
    velocities = unit(xp, chains.velocities + sd * normals[0])
    velocities, errors = _kick(xp, velocities, chains.gradients, OUTER_KICK * size)
    for share in (1 - 2 * OUTER_KICK, OUTER_KICK):
        positions = positions + size / 2 * velocities
        values, gradients = potential.with_gradients(positions)
        velocities, change = _kick(xp, velocities, gradients, share * size)
        errors = errors + change
    velocities, errors = unit(xp, velocities + sd * normals[1]), errors + values - chains.potentials
    holds = abs(errors) <= limit
    chains.positions[:] = xp.where(holds[:, None], positions, chains.positions)
    chains.velocities[:] = xp.where(holds[:, None], velocities, -chains.velocities)
    chains.potentials[:] = xp.where(holds, values, chains.potentials)
    chains.gradients[:] = xp.where(holds[:, None], gradients, chains.gradients)
    return xp.where(holds, errors, math.inf)


def advance(potential: Potential, chains: Chains, steps: range, limit: float) -> Array:
    """Move the chains in place, and return the errors in energy as (chains, steps).

    The error of a step that diverged is infinite. Random numbers depend on the seed and the step
    alone, so the result does not depend on how a run is cut into ranges.
    """
    errors = []
    for number in steps:
        draw = potential.normals(potential.posterior.spec.seed, REFRESHMENTS, number)
        normals = draw(chains.positions), draw(chains.positions)
        errors.append(step(potential, chains, normals, limit))
    return potential.xp.stack(errors, 1)
