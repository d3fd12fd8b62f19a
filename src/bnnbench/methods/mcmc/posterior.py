"""The kept draws of every chain."""

from dataclasses import dataclass

import numpy as np

from bnnbench.core.specs import RunSpec
from bnnbench.methods.interface import Arrays, Mixture
from bnnbench.methods.mixing import effective_sample_size, split_r_hat
from bnnbench.methods.network import outputs, split_layers
from bnnbench.methods.prediction import CHUNK_ROWS

DIAGNOSTICS = ("r_hat", "effective_sample_size", "divergences")


def _predictions(spec: RunSpec, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
    layers = split_layers(weights, spec.architecture.layer_shapes(x.shape[1]))
    return outputs(layers, x, spec.activation)[..., 0]


def mixing(
    spec: RunSpec, weights: np.ndarray, sigmas: np.ndarray, x: np.ndarray
) -> dict[str, float]:
    """The worst R-hat and effective sample size, over σ and the predictions at `x`.

    Weights are not judged: chains that predict alike may number their hidden units differently.
    """
    r_hats: list[float] = []
    sizes: list[float] = []
    for start in range(0, len(x), CHUNK_ROWS):
        f = _predictions(spec, np.concatenate(weights), x[start : start + CHUNK_ROWS])
        draws = np.dstack([f.reshape(*sigmas.shape, -1), sigmas])
        varying = draws[..., np.ptp(draws, axis=(0, 1)) > 0]
        r_hats.extend(split_r_hat(varying))
        sizes.extend(effective_sample_size(varying))
    return {
        "r_hat": float(max(r_hats, default=np.inf)),
        "effective_sample_size": float(min(sizes, default=1)),
    }


@dataclass(frozen=True)
class SampledPosterior:
    spec: RunSpec
    weights: np.ndarray  # (chains, samples, weights)
    sigmas: np.ndarray  # (chains, samples)
    diagnostics: dict[str, float]

    def mixture(self, x: np.ndarray, draws: int, first_row: int) -> Mixture:
        """Draws are evenly spaced through the chains, and the same for every row."""
        count = min(draws, self.sigmas.size)
        chosen = np.unravel_index(np.arange(count) * self.sigmas.size // count, self.sigmas.shape)
        mean = _predictions(self.spec, self.weights[chosen], x)
        return Mixture(mean, np.zeros((1, 1)), self.sigmas[chosen][:, None] ** 2)

    def arrays(self) -> Arrays:
        diagnostics = {name: np.array(value) for name, value in self.diagnostics.items()}
        return {"weights": self.weights, "sigmas": self.sigmas} | diagnostics

    def summary(self) -> dict[str, float]:
        fixed = self.spec.sigma.value
        mean, sd = (fixed, 0.0) if fixed else (self.sigmas.mean(), self.sigmas.std(ddof=1))
        return {"sigma": float(mean), "sigma_sd": float(sd)} | self.diagnostics
