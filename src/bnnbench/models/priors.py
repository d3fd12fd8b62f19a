"""The families of prior on a network's weights, and the priors on a likelihood's unknowns.

A weight z is in units of the SD that its layer is given, and biases are always Gaussian. Two of the
families are Gaussians whose variance v has the prior InverseGamma(a, b), with one v for each group
of n weights. It is integrated out, so a sampler needs no coordinate for it:

    −log p(z) = (a + n/2) log(b + ‖z‖² / 2) + constant,    E[1 / v | z] = (a + n/2) / (b + ‖z‖² / 2)

A group is one weight under `student-t`. Under `hierarchical` it is the weights that leave one
input, or those of one later layer (Neal 1996).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnnbench.core.specs import Prior
from bnnbench.models.likelihoods import Likelihood
from bnnbench.models.networks import Array, Network

DEFAULT_DF = 3.0
# As if each group had one more weight, of a tenth of its layer's SD. So the data sets the scale.
_VAGUE = (0.5, 0.005)


def _log(values: Array) -> Array:
    return np.log(values) if isinstance(values, np.ndarray) else values.log()


@dataclass(frozen=True)
class WeightPrior:
    """A network's prior, on arrays or tensors that have the parameters last."""

    network: Network

    @property
    def family(self) -> str:
        return self.network.prior.family or "gaussian"

    @property
    def hyperprior(self) -> tuple[float, float]:
        """The variance's a and b. A Student-t has those that give it a variance of 1."""
        df = self.network.prior.df or DEFAULT_DF
        return (df / 2, df / 2 - 1) if self.family == "student-t" else _VAGUE

    def _blocks(self) -> Iterator[tuple[int, int, int]]:
        """Yield each non-Gaussian layer's start, its number of groups, and their size."""
        start, is_first = 0, True
        for rows, columns in self.network.shapes if self.family != "gaussian" else ():
            if count := (rows - 1) * columns:
                size = 1 if self.family == "student-t" else columns if is_first else count
                yield start, count // size, size
                is_first = False
            start += rows * columns

    @cached_property
    def blocks(self) -> np.ndarray:
        return np.array(list(self._blocks()), np.int64).reshape(-1, 3)

    @cached_property
    def constant(self) -> float:
        """The part of `penalty` that does not depend on the weights."""
        _, groups, sizes = self.blocks.T
        if self.family == "laplace":
            return float(-0.5 * math.log(math.pi) * (groups @ sizes))
        a, b = self.hyperprior
        each = [math.lgamma(a) - math.lgamma(a + size / 2) - a * math.log(b) for size in sizes]
        return float(groups @ np.array(each))

    def penalty(self, squares: Array, magnitudes: Array | None = None) -> Array:
        """Return −log p(z) from z² and |z|, less a Gaussian's ½ log 2π for each weight.

        Given their expectations, it is what variational inference needs: exact for `gaussian` and
        `laplace`, and for the others the bound that a best independent posterior of v attains.
        """
        total, (a, b) = 0.5 * squares.sum(-1) + self.constant, self.hyperprior
        for start, groups, size in self.blocks.tolist():
            own = slice(start, start + groups * size)
            halves = 0.5 * squares[..., own].reshape(*squares.shape[:-1], groups, size).sum(-1)
            if self.family == "laplace":
                assert magnitudes is not None
                total = total + math.sqrt(2) * magnitudes[..., own].sum(-1) - halves.sum(-1)
            else:
                total = total + ((a + size / 2) * _log(b + halves) - halves).sum(-1)
        return total

    def at(self, z: Array) -> Array:
        """Return the penalty of the weights themselves."""
        return self.penalty(z * z, abs(z))


def unknown_priors(likelihood: Likelihood, prior: Prior) -> np.ndarray:
    """Return a row for each of the likelihood's unknowns: its least value, shape and rate."""
    rows = []
    for name, unknown in likelihood.unknowns.items():
        gamma = prior.sigma if name == "sigma" and prior.sigma else unknown
        rows.append((unknown.least, gamma.shape, gamma.rate))
    return np.array(rows, float).reshape(-1, 3)
