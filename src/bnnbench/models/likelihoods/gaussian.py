"""Gaussian noise with the same σ for every row."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bnnbench.distributions.draws import Draws
from bnnbench.models.likelihoods.base import LOG_ROOT_2_PI, Likelihood, Unknown

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Gaussian(Likelihood):
    """The network's one output is the mean."""

    sigma: float | None = None

    outputs = 1
    kernel = "gaussian"
    is_least_squares = True

    @property
    def unknowns(self) -> dict[str, Unknown]:
        return {} if self.sigma else {"sigma": Unknown("σ")}

    def log_density(self, f: "Tensor", y: "Tensor", **unknowns: Any) -> "Tensor":
        sigma = f.new_full((), self.sigma) if self.sigma else unknowns["sigma"]
        return -0.5 * self.misfit(f, y) / sigma**2 - (sigma.log() + LOG_ROOT_2_PI)

    def predictive(self, f: np.ndarray, **unknowns: Any) -> Draws:
        return Draws(f[..., 0], 0.0, (self.sigma or unknowns["sigma"]) ** 2)

    def misfit(self, f: "Tensor", y: "Tensor") -> "Tensor":
        return (f.squeeze(1) - y).square()

    def curvature_roots(self, f: "Tensor") -> "Tensor":
        return f.new_ones(len(f), 1, 1)
