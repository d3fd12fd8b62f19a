"""Likelihoods: how a network's outputs give a loss to train on, and a distribution to predict.

A `misfit` takes tensors: outputs as (networks, outputs, rows), and targets as (networks, rows).
A `predictive` takes NumPy outputs as (networks, rows, outputs).
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bnnbench.core.predictive import Draws, Probabilities
from bnnbench.core.specs import RunSpec

if TYPE_CHECKING:
    from torch import Tensor

VARIANCE_FLOOR = 1e-6  # added to a predicted variance
# A misfit is 2 σ² times the negative log-likelihood, less its constant. One that is the negative
# log-likelihood itself behaves as if it had this σ.
_UNIT_SIGMA = math.sqrt(0.5)


@dataclass(frozen=True)
class Gaussian:
    """One output, the mean, with the same σ for every row. None is a σ that is still open."""

    sigma: float | None
    outputs = 1

    def misfit(self, f: "Tensor", y: "Tensor") -> "Tensor":
        return (f.squeeze(1) - y).square()

    def predictive(self, f: np.ndarray) -> Draws:
        return Draws(f[..., 0], 0.0, (self.sigma or 0.0) ** 2)


@dataclass(frozen=True)
class Heteroscedastic:
    """A Gaussian whose variance is the softplus of a second output."""

    sigma = _UNIT_SIGMA
    outputs = 2

    def misfit(self, f: "Tensor", y: "Tensor") -> "Tensor":
        from torch.nn.functional import softplus

        mean, raw = f.unbind(1)
        variance = softplus(raw) + VARIANCE_FLOOR
        return 0.5 * ((mean - y).square() / variance + variance.log())

    def predictive(self, f: np.ndarray) -> Draws:
        return Draws(f[..., 0], 0.0, np.logaddexp(0, f[..., 1]) + VARIANCE_FLOOR)


@dataclass(frozen=True)
class Categorical:
    """One logit for each class."""

    outputs: int
    sigma = _UNIT_SIGMA

    def misfit(self, f: "Tensor", y: "Tensor") -> "Tensor":
        return -f.log_softmax(1).gather(1, y.unsqueeze(1)).squeeze(1)

    def predictive(self, f: np.ndarray) -> Probabilities:
        return Probabilities(f - np.logaddexp.reduce(f, axis=-1, keepdims=True), logs=True)


Likelihood = Gaussian | Heteroscedastic | Categorical


def likelihood_of(spec: RunSpec) -> Likelihood:
    """The one that suits a run's target, for a method that has none of its own."""
    return Categorical(len(spec.classes)) if spec.classes else Gaussian(spec.sigma.value)
