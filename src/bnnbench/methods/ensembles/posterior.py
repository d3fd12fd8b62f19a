"""Predicting with trained networks, whichever engine trained them."""

from dataclasses import dataclass

import numpy as np

from bnnbench.core.specs import RunSpec
from bnnbench.engines.ensembles.problem import (
    PREDICTION_MASKS,
    VARIANCE_FLOOR,
    predicts_variance,
)
from bnnbench.methods.interface import Arrays, Mixture
from bnnbench.methods.network import affine, features, outputs, split_layers
from bnnbench.models.networks import layer_shapes


@dataclass(frozen=True)
class EnsemblePosterior:
    """One component for each member, however many draws are asked for."""

    spec: RunSpec
    parameters: np.ndarray  # (members, weights)
    sigma: float  # a deep ensemble has no use for it

    def _layers(self, x: np.ndarray) -> list[np.ndarray]:
        return split_layers(self.parameters, layer_shapes(self.spec, x.shape[1]))

    def mixture(self, x: np.ndarray, draws: int, first_row: int) -> Mixture:
        f = outputs(self._layers(x), x, self.spec.activation)
        noise = np.full((1, 1), self.sigma**2)
        if predicts_variance(self.spec):
            noise = np.logaddexp(0, f[..., 1]) + VARIANCE_FLOOR
        return Mixture(f[..., 0], np.zeros((1, 1)), noise)

    def arrays(self) -> Arrays:
        noise = {} if predicts_variance(self.spec) else {"sigma": np.array(self.sigma)}
        return {"parameters": self.parameters} | noise

    def summary(self) -> dict[str, float]:
        return {} if predicts_variance(self.spec) else {"sigma": self.sigma, "sigma_sd": 0.0}


@dataclass(frozen=True)
class DropoutPosterior(EnsemblePosterior):
    """Each draw thins the earlier hidden layers, in the same way for every row.

    The last hidden layer needs no draws: given its activations h and the output's weights w, f has
    the mean w·h + b and the variance Σ w² h² rate / (1 − rate).
    """

    rate: float

    def mixture(self, x: np.ndarray, draws: int, first_row: int) -> Mixture:
        first, *middle, last = (layer[0] for layer in self._layers(x))
        random = np.random.default_rng([self.spec.seed, PREDICTION_MASKS])
        means, variances = [], []
        for _ in range(draws if middle else 1):
            thinned = [layer.copy() for layer in middle]
            for layer in thinned:
                layer[:-1] *= (random.random((len(layer) - 1, 1)) > self.rate) / (1 - self.rate)
            h = features([first, *thinned, last], x, self.spec.activation)
            means.append(affine(h, last)[:, 0])
            variances.append(h**2 @ last[:-1, 0] ** 2 * (self.rate / (1 - self.rate)))
        return Mixture(np.array(means), np.array(variances), np.full((1, 1), self.sigma**2))

    def arrays(self) -> Arrays:
        return super().arrays() | {"dropout_rate": np.array(self.rate)}

    def summary(self) -> dict[str, float]:
        return super().summary() | {"chosen_dropout_rate": self.rate}


def make_posterior(
    spec: RunSpec, parameters: np.ndarray, sigma: float, rate: float
) -> EnsemblePosterior:
    if spec.method == "dropout":
        return DropoutPosterior(spec, parameters, sigma, rate)
    return EnsemblePosterior(spec, parameters, sigma)
