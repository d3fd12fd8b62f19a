"""A factorised Gaussian over the weights, and a log-normal or fixed σ."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np

from bnnbench.core.specs import RunSpec
from bnnbench.methods.interface import Arrays, Mixture
from bnnbench.models.priors import prior_variances

# (x, draws, first row) -> the output's mean and variance, (2, draws or 1, rows)
Sampler = Callable[[np.ndarray, int, int], np.ndarray]


@cache
def _normal_quantiles(count: int) -> np.ndarray:
    return np.array([NormalDist().inv_cdf((i + 0.5) / count) for i in range(count)])


@dataclass(frozen=True)
class MeanFieldPosterior:
    spec: RunSpec
    parameters: np.ndarray
    inputs: int
    sampler: Sampler

    def _log_sigma(self) -> tuple[float, float]:
        """The mean and SD of log σ."""
        if self.spec.sigma.value is not None:
            return math.log(self.spec.sigma.value), 0.0
        mean, log_sd = self.parameters[:, -1].tolist()
        return mean, math.exp(log_sd)

    def mixture(self, x: np.ndarray, draws: int, first_row: int) -> Mixture:
        mean, variance = self.sampler(x, draws, first_row)
        a, t = self._log_sigma()
        # Evenly spaced quantiles of σ², scaled so that their mean is exactly E[σ²].
        spread = np.exp(2 * t * _normal_quantiles(draws if t else 1))
        noise = math.exp(2 * a + 2 * t * t) * spread / spread.mean()
        return Mixture(mean, variance, noise[:, None].astype(np.float32))

    def arrays(self) -> Arrays:
        mean, log_sd = self.parameters
        return {"mean": mean, "log_sd": log_sd, "inputs": np.array(self.inputs)}

    def summary(self) -> dict[str, float]:
        a, t = self._log_sigma()
        sigma = self.spec.sigma.value or math.exp(a + t * t / 2)
        sd = np.exp(self.parameters[1, :-1].astype(float))[
            prior_variances(self.spec, self.inputs) > 0
        ]
        return {
            "sigma": sigma,
            "sigma_sd": sigma * math.sqrt(math.expm1(t * t)),
            "weight_sd_mean": sd.mean(),
            "weight_sd_min": sd.min(),
            "weight_sd_max": sd.max(),
        }
