"""The one definition of the posterior and of a step, which both engines compute.

A position holds each weight z in units of its prior SD, and then, for each of the likelihood's
unknowns, the logarithm t of its excess over its least value. With Gamma(a, b) priors on those,

    U = −(1/T) Σ_rows log p(y | x) − log p(z) + Σ (b eᵗ − a t),

with p(z) from `models.priors`. A bias that does not exist has a prior SD of 0, so its
coordinate wanders and affects nothing.

The velocity u has unit length. With d coordinates, e = −∇U / ‖∇U‖ and c = u·e, the moves are

    drift(h)    position += h u
    kick(h)     u ∝ 2ζ u + (1 − ζ)(1 + ζ + c (1 − ζ)) e,  where ζ = exp(−δ), δ = h ‖∇U‖ / (d − 1)
    refresh(h)  u ∝ u + N(0, (exp(2h / L) − 1) / d)

and a kick adds (d − 1)(δ + log((1 + c + (1 − c) ζ²) / 2)) to the kinetic energy. One step is

    refresh(ε/2) kick(λε) drift(ε/2) kick((1 − 2λ)ε) drift(ε/2) kick(λε) refresh(ε/2).

Nothing corrects its error in the energy, so ε is tuned to keep that small. A step whose error
passes a limit has diverged: it is undone, and the velocity is reversed.

The networks are computed in float32, and all else in float64, since a step can be far smaller than
a weight.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.specs import RunSpec
from bnnbench.models.likelihoods import Likelihood
from bnnbench.models.networks import Network
from bnnbench.models.priors import WeightPrior, unknown_priors

OUTER_KICK = 0.1931833275037836  # McLachlan's λ, which minimises the leading error


@dataclass(frozen=True)
class Problem:
    x: np.ndarray
    y: np.ndarray
    spec: RunSpec
    likelihood: Likelihood
    temperature: float = 1.0

    @cached_property
    def network(self) -> Network:
        return Network.of(self.spec, self.x.shape[1], self.likelihood.outputs)

    @cached_property
    def prior_sds(self) -> np.ndarray:
        return np.sqrt(self.network.prior_variances(), dtype=np.float64)

    @cached_property
    def weight_prior(self) -> WeightPrior:
        return WeightPrior(self.network)

    @cached_property
    def unknowns(self) -> np.ndarray:
        return unknown_priors(self.likelihood, self.network.prior)

    @property
    def dimensions(self) -> int:
        return len(self.prior_sds) + len(self.likelihood.unknowns)

    def first_unknowns(self) -> np.ndarray:
        """Their coordinates at a chain's start: σ as if the network explained nothing."""
        unknowns = self.likelihood.unknowns.values()
        return np.array([math.log(each.start or self.y.std() or 1.0) for each in unknowns])

    def unpack(self, positions: np.ndarray) -> Arrays:
        """The `weights` of positions, and each unknown under its name."""
        count = len(self.prior_sds)
        found = {"weights": positions[..., :count] * self.prior_sds.astype(positions.dtype)}
        values = self.unknowns[:, 0] + np.exp(positions[..., count:], dtype=np.float64)
        return found | dict(zip(self.likelihood.unknowns, np.moveaxis(values, -1, 0), strict=True))


class Chains(NamedTuple):
    """Each array has the chains as its first dimension."""

    positions: np.ndarray
    velocities: np.ndarray
    potentials: np.ndarray  # U
    gradients: np.ndarray
    step_sizes: np.ndarray  # ε
    lengths: np.ndarray  # L, the distance over which a velocity is forgotten


class Dynamics(Protocol):
    def potential(
        self, positions: np.ndarray, rows: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """U and its gradient for each position. With `rows`, their estimates from those alone."""

    def advance(self, chains: Chains, steps: range, limit: float) -> np.ndarray:
        """Move the chains in place, and return the errors in energy as (chains, steps).

        That of a step which diverged is infinite. Random numbers depend on the seed and the step
        alone, so the result does not depend on how a run is cut into ranges.
        """
