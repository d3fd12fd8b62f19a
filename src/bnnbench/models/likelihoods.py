"""Likelihoods: how a network's outputs give a loss to train on, and a distribution to predict.

A `misfit` takes tensors: outputs as (networks, outputs, rows), and targets as (networks, rows).
So does a `log_density`, which has its constants too. A `predictive` takes NumPy outputs as
(networks, rows, outputs). The last two are given the likelihood's `unknowns` by name, each as
(networks, 1).
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bnnbench.core.specs import RunSpec
from bnnbench.distributions.draws import Draws, StudentDraws
from bnnbench.distributions.probabilities import Probabilities

if TYPE_CHECKING:
    from torch import Tensor

VARIANCE_FLOOR = 1e-6  # added to a predicted variance
# A misfit is 2 σ² times the negative log-likelihood, less its constant. One that is the negative
# log-likelihood itself behaves as if it had this σ.
_UNIT_SIGMA = math.sqrt(0.5)
_LOG_ROOT_2_PI = 0.5 * math.log(2 * math.pi)


class Unknown(NamedTuple):
    """A number that all rows share. Its excess over `least` has the prior Gamma(shape, rate)."""

    least: float
    shape: float
    rate: float


# Above 2 degrees of freedom, a prediction has an SD.
UNKNOWNS = {"sigma": Unknown(0.0, 1.0, 1.0), "df": Unknown(2.0, 2.0, 0.1)}


def variance_floor(y: np.ndarray) -> float:
    """The variance that rounding to the targets' resolution adds.

    Without a floor, the density at a value that many rows share could grow without bound. The
    resolution is the median, over the distinct values, of the distance to the nearest other.
    """
    values = np.unique(y)
    gaps = np.diff(values.astype(float), prepend=-np.inf, append=np.inf)
    nearest = np.minimum(gaps[:-1], gaps[1:])
    resolution = float(np.median(nearest)) if len(values) > 1 else 0.0
    return max(resolution**2 / 12, VARIANCE_FLOOR)


@dataclass(frozen=True)
class Gaussian:
    """One output, the mean, with the same σ for every row. None is a σ that is still open."""

    sigma: float | None
    outputs = 1

    def misfit(self, f: "Tensor", y: "Tensor") -> "Tensor":
        return (f.squeeze(1) - y).square()

    @property
    def unknowns(self) -> tuple[str, ...]:
        return () if self.sigma else ("sigma",)

    def log_density(self, f: "Tensor", y: "Tensor", sigma: Any = None) -> "Tensor":
        sigma = f.new_full((), self.sigma or 0.0) if sigma is None else sigma
        return -0.5 * self.misfit(f, y) / sigma**2 - (sigma.log() + _LOG_ROOT_2_PI)

    def predictive(self, f: np.ndarray, sigma: Any = None) -> Draws:
        return Draws(f[..., 0], 0.0, ((self.sigma or 0.0) if sigma is None else sigma) ** 2)


@dataclass(frozen=True)
class Student:
    """One output, the centre of a Student-t. σ is its scale, which is less than its SD."""

    sigma: float | None
    floor: float = 0.0  # of an inferred σ²
    outputs = 1

    @property
    def unknowns(self) -> tuple[str, ...]:
        return ("df",) if self.sigma else ("sigma", "df")

    def log_density(self, f: "Tensor", y: "Tensor", df: Any, sigma: Any = None) -> "Tensor":
        spread, power = df * (self.sigma or sigma) ** 2, (df + 1) / 2
        peak = power.lgamma() - (df / 2).lgamma() - 0.5 * (math.pi * spread).log()
        return peak - power * ((f.squeeze(1) - y).square() / spread).log1p()

    def predictive(self, f: np.ndarray, df: Any, sigma: Any = None) -> StudentDraws:
        return StudentDraws(f[..., 0], self.sigma or sigma, df)


@dataclass(frozen=True)
class Heteroscedastic:
    """A Gaussian whose variance is the softplus of a second output, plus a floor."""

    floor: float = VARIANCE_FLOOR
    beta: float = (
        0.0  # training weighs each row by its variance to this power (Seitzer et al. 2022)
    )
    sigma = _UNIT_SIGMA
    outputs = 2
    unknowns = ()

    def misfit(self, f: "Tensor", y: "Tensor") -> "Tensor":
        from torch.nn.functional import softplus

        mean, raw = f.unbind(1)
        variance = softplus(raw) + self.floor
        misfit = 0.5 * ((mean - y).square() / variance + variance.log())
        return misfit * variance.detach() ** self.beta if self.beta else misfit

    def log_density(self, f: "Tensor", y: "Tensor") -> "Tensor":
        return -Heteroscedastic(self.floor).misfit(f, y) - _LOG_ROOT_2_PI

    def predictive(self, f: np.ndarray) -> Draws:
        return Draws(f[..., 0], 0.0, np.logaddexp(0, f[..., 1]) + self.floor)


@dataclass(frozen=True)
class Categorical:
    """One logit for each class."""

    outputs: int
    sigma = _UNIT_SIGMA
    unknowns = ()

    def misfit(self, f: "Tensor", y: "Tensor") -> "Tensor":
        return -f.log_softmax(1).gather(1, y.unsqueeze(1)).squeeze(1)

    def log_density(self, f: "Tensor", y: "Tensor") -> "Tensor":
        return -self.misfit(f, y)

    def predictive(self, f: np.ndarray) -> Probabilities:
        return Probabilities(f - np.logaddexp.reduce(f, axis=-1, keepdims=True), logs=True)


Likelihood = Gaussian | Heteroscedastic | Categorical  # those with a `misfit`
AnyLikelihood = Likelihood | Student


def likelihood_of(spec: RunSpec) -> Likelihood:
    """The one that suits a run's target, for a method that has none of its own."""
    return Categorical(len(spec.classes)) if spec.classes else Gaussian(spec.sigma.value)
