"""What every likelihood provides: a loss to train a network on, and a distribution to predict.

For training, the outputs `f` are a tensor of (networks, outputs, rows), and the targets `y` one of
(networks, rows). For predicting, `f` is a NumPy array of (networks, rows, outputs). Both are given
the likelihood's unknowns by name, each as (networks, 1).
"""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from bnnbench.core.support import Support
from bnnbench.distributions.base import Predictive

if TYPE_CHECKING:
    from torch import Tensor

VARIANCE_FLOOR = 1e-6  # the least that is added to a predicted variance
LOG_ROOT_2_PI = 0.5 * math.log(2 * math.pi)
UNIT_SIGMA = math.sqrt(0.5)  # at this σ, a misfit is the negative log-likelihood itself


class Unknown(NamedTuple):
    """A number that all rows share. Its excess over `least` has the prior Gamma(shape, rate)."""

    noun: str  # for messages
    least: float = 0.0
    shape: float = 1.0
    rate: float = 1.0
    start: float | None = None  # the excess at a chain's start; None is the targets' SD


def softplus(x: np.ndarray) -> np.ndarray:
    """Return log(1 + eˣ), ten times as fast as `np.logaddexp` does."""
    t = np.exp(-np.abs(x).clip(max=80))
    return np.maximum(x, 0) + np.where(t > 0.003, np.log(1 + t), t * (1 - t * (0.5 - t / 3)))


def variance_floor(y: np.ndarray) -> float:
    """Return the variance that rounding to the targets' resolution adds.

    Without a floor, the density at a value that many rows share could grow without bound. The
    resolution is the median, over the distinct values, of the distance to the nearest other.
    """
    values = np.unique(y)
    gaps = np.diff(values.astype(float), prepend=-np.inf, append=np.inf)
    nearest = np.minimum(gaps[:-1], gaps[1:])
    resolution = float(np.median(nearest)) if len(values) > 1 else 0.0
    return max(resolution**2 / 12, VARIANCE_FLOOR)


class Likelihood(ABC):
    """A noise model. Each kind is a frozen dataclass, whose fields are the settings it takes."""

    outputs: int  # of the network
    sigma: float | None = UNIT_SIGMA  # as a field: the scale of the noise, or None to infer it

    # Its name in `engines.compiled.perceptron.misfit`. Without one, runs take the torch engine.
    kernel: ClassVar[str | None] = None
    # Whether it is N(y | f, σ²). Its expectation and its evidence then have closed forms.
    is_least_squares: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        """A subclass has another density, so it inherits no shortcut for its parent's."""
        cls.kernel = vars(cls).get("kernel")
        cls.is_least_squares = vars(cls).get("is_least_squares", False)

    @classmethod
    def takes(cls, setting: str) -> bool:
        """Return whether it has a field for a setting: `sigma`, the variance's `floor`, `beta`."""
        return setting in getattr(cls, "__dataclass_fields__", ())

    @classmethod
    def measured(cls, y: np.ndarray, support: Support) -> dict[str, float]:
        """Return the fields that are measured from the training targets, and stored with a run."""
        return {}

    def given(self, **settings: float | None) -> Self:
        """Return a copy with those of the settings that it takes."""
        taken = {name: value for name, value in settings.items() if self.takes(name)}
        return replace(self, **taken)  # type: ignore[type-var]

    @property
    def unknowns(self) -> dict[str, Unknown]:
        """The shared numbers that are inferred along with the weights, by name."""
        return {}

    @abstractmethod
    def log_density(self, f: "Tensor", y: "Tensor", **unknowns: Any) -> "Tensor":
        """Return log p(y | f) for each network and row, with all its constants."""

    @abstractmethod
    def predictive(self, f: np.ndarray, **unknowns: Any) -> Predictive:
        """Return the equal mixture of the networks' distributions."""

    def misfit(self, f: "Tensor", y: "Tensor") -> "Tensor":
        """Return an ensemble's loss: 2σ² times the negative log density, up to a constant."""
        return -self.log_density(f, y)

    def curvature_roots(self, f: "Tensor") -> "Tensor":
        """Given (rows, outputs), return each row's L: LᵀL is its Fisher information at σ = 1."""
        raise NotImplementedError(f"{type(self).__name__} has no Gauss-Newton curvature.")

    def monitored(self, f: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the quantities by which chains are diagnosed, from (..., rows, outputs)."""
        return f
