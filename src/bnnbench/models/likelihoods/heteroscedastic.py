"""Gaussian noise whose variance the network predicts for each row."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bnnbench.distributions.draws import Draws
from bnnbench.models.likelihoods.base import LOG_ROOT_2_PI, VARIANCE_FLOOR, Likelihood, softplus

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Heteroscedastic(Likelihood):
    """The first output is the mean. The variance is the softplus of the second, plus a floor."""

    floor: float = VARIANCE_FLOOR
    beta: float = 0.0  # a misfit weighs rows by their variance to this power (Seitzer et al. 2022)

    outputs = 2
    kernel = "heteroscedastic"

    def log_density(self, f: "Tensor", y: "Tensor", **unknowns: Any) -> "Tensor":
        return -Heteroscedastic(self.floor).misfit(f, y) - LOG_ROOT_2_PI

    def predictive(self, f: np.ndarray, **unknowns: Any) -> Draws:
        return Draws(f[..., 0], 0.0, softplus(f[..., 1]) + self.floor)

    def misfit(self, f: "Tensor", y: "Tensor") -> "Tensor":
        from torch.nn import functional

        mean, raw = f.unbind(1)
        variance = functional.softplus(raw) + self.floor
        misfit = 0.5 * ((mean - y).square() / variance + variance.log())
        return misfit * variance.detach() ** self.beta if self.beta else misfit
