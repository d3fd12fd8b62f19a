"""The posterior of a network given its training rows, which samplers and optimisers work on.

A *position* holds each weight z in units of its prior SD, and then, for each of the likelihood's
unknowns, the logarithm t of its excess over its least value. With Gamma(a, b) priors on those, and
p(z) from `priors`, the *potential* is the negative log posterior

    U = −(1/T) Σ_rows log p(y | x) − log p(z) + Σ (b eᵗ − a t).

A bias that does not exist has a prior SD of 0, so its coordinate wanders and affects nothing.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Context
from bnnbench.core.specs import RunSpec
from bnnbench.models.evaluation import evaluator
from bnnbench.models.likelihoods import Likelihood
from bnnbench.models.networks import Network
from bnnbench.models.priors import WeightPrior, unknown_priors

_START_STREAM = 1  # of the seed's random numbers


@dataclass(frozen=True)
class Posterior:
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
        return len(self.prior_sds) + len(self.unknowns)

    def in_prior_sds(self, lengths: np.ndarray | float, most: float) -> np.ndarray:
        """Convert a length along each weight to a position's units, and cap it there."""
        return lengths / np.maximum(self.prior_sds, lengths / most)

    def start(self, chains: int, from_prior: bool = False) -> np.ndarray:
        """Return random positions, in which σ is as if the network explained nothing.

        The weights have the usual size for their fan-in, unless the prior is narrower.
        """
        streams = ([self.spec.seed, _START_STREAM, chain] for chain in range(chains))
        z = np.array([np.random.default_rng(s).normal(size=len(self.prior_sds)) for s in streams])
        if not from_prior:
            z *= self.in_prior_sds(np.sqrt(self.network.fan_in_variances()), 1)
        excess = [each.start or self.y.std() or 1.0 for each in self.likelihood.unknowns.values()]
        return np.hstack([z, np.tile(np.log(excess), (chains, 1))])

    def unpack(self, positions: np.ndarray) -> Arrays:
        """Return the `weights` of positions, and each unknown under its name."""
        z, t = np.split(positions, [len(self.prior_sds)], axis=-1)
        values = np.moveaxis(self.unknowns[:, 0] + np.exp(t, dtype=np.float64), -1, 0)
        unknowns = dict(zip(self.likelihood.unknowns, values, strict=True))
        return {"weights": z * self.prior_sds.astype(positions.dtype)} | unknowns

    def log_likelihoods(self, positions: np.ndarray, potentials: np.ndarray) -> np.ndarray:
        """Return Σ_rows log p(y | x) at positions whose U is known."""
        z, t = np.split(positions.astype(float), [len(self.prior_sds)], axis=-1)
        _, shapes, rates = self.unknowns.T
        penalties = self.weight_prior.at(z) + (rates * np.exp(t) - shapes * t).sum(axis=-1)
        return self.temperature * (penalties - potentials)

    def monitored(self, weights: np.ndarray, most_rows: int, context: Context) -> np.ndarray:
        """Return what (chains, draws, weights) predict for evenly spaced rows, to diagnose them.

        Weights are not judged, since chains that predict alike may number their units differently.
        """
        rows = slice(None, None, math.ceil(len(self.y) / most_rows))
        f = np.stack([evaluator(self.network, chain, context)(self.x[rows]) for chain in weights])
        return self.likelihood.monitored(f, self.y[rows]).reshape(*weights.shape[:2], -1)
