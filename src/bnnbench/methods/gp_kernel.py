"""The prior covariance of an infinitely wide network (Neal 1996; Lee et al. 2018).

The first layer has the covariance k(x, x′) = b + w x·x′, for bias and weight variances b and w.
Each later one has b + width · w E[φ(z) φ(z′)], where (z, z′) are normal with the covariance of the
layer before. That expectation is

    ReLU (Cho and Saul 2009)   s (sin θ + (π − θ) cos θ) / 2π,  s = √(k_xx k_x′x′),  cos θ = k / s
    erf (Williams 1997)        (2 / π) arcsin(k / √((k_xx + ½) (k_x′x′ + ½)))
"""

import math

import numpy as np

from bnnbench.models.networks import Network

_BLOCK_SIZE = 2**15  # entries computed together, so that the temporaries stay in cache
_TINY = 1e-150  # without biases, the origin has no variance and so no angle


def _relu(k: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    scale = (np.sqrt(left) + _TINY) * (np.sqrt(right) + _TINY)
    cosine = np.clip(k / scale, -1, 1)
    sine = np.sqrt((1 - cosine) * (1 + cosine))
    return (sine + np.arccos(-cosine) * cosine) * scale * (0.5 / math.pi)


def _erf(k: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    sine = k * (left + 0.5) ** -0.5 * (right + 0.5) ** -0.5
    return np.arcsin(np.clip(sine, -1, 1)) * (2 / math.pi)


EXPECTATIONS = {"relu": _relu, "erf": _erf}


class Kernel:
    def __init__(self, network: Network) -> None:
        self._activation = network.activation
        # Each layer's bias variance, and the factor of its other term.
        (first, *later), widths = network.layer_priors, network.architecture.hidden
        self._layers = [(first.biases, first.weights / (network.inputs if first.per_input else 1))]
        for prior, width in zip(later, widths, strict=True):
            self._layers.append((prior.biases, prior.weights * (1 if prior.per_input else width)))

    def _variances(self, x: np.ndarray) -> list[np.ndarray]:
        """k(x, x) after each layer."""
        (biases, weights), *later = self._layers
        variances = [biases + weights * np.einsum("ij,ij->i", x, x)]
        for biases, weights in later:
            k = variances[-1]
            variances.append(biases + weights * EXPECTATIONS[self._activation](k, k, k))
        return variances

    def diagonal(self, x: np.ndarray) -> np.ndarray:
        return self._variances(x)[-1]

    def matrix(self, a: np.ndarray, b: np.ndarray | None = None) -> np.ndarray:
        """k(a, b) in LAPACK's order. Without `b`, only the upper triangle of k(a, a) is valid."""
        other = a if b is None else b
        first, *later = self._layers
        left, right = self._variances(a), self._variances(other)
        out = np.zeros((len(a), len(other)), order="F")
        step = max(1, _BLOCK_SIZE // len(a))
        for start in range(0, len(other), step):
            columns = slice(start, start + step)
            rows = slice(start + step if b is None else None)
            k = first[0] + (first[1] * other[columns]) @ a[rows].T
            for layer, (biases, weights) in enumerate(later):
                variances = right[layer][columns, None], left[layer][rows]
                k = biases + weights * EXPECTATIONS[self._activation](k, *variances)
            out[rows, columns] = k.T
        return out
