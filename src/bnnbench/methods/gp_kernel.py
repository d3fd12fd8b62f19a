"""The prior covariance of an infinitely wide network (Neal 1996; Lee et al. 2018).

The first layer has the covariance k(x, x′) = b + w x·x′, for bias and weight variances b and w.
Each later one has b + width · w E[φ(z) φ(z′)], where (z, z′) are normal with the covariance of the
layer before. That expectation is

    ReLU (Cho and Saul 2009)   s (sin θ + (π − θ) cos θ) / 2π,  s = √(k_xx k_x′x′),  cos θ = k / s
    erf (Williams 1997)        (2 / π) arcsin(k / √((k_xx + ½) (k_x′x′ + ½)))
"""

import math
from collections.abc import Callable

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


def in_blocks(
    block: Callable[[slice, slice], np.ndarray], shape: tuple[int, int], only_upper: bool
) -> np.ndarray:
    """Fill a matrix in LAPACK's order from `block(rows, columns)`, which returns it transposed."""
    matrix, step = np.zeros(shape, order="F"), max(1, _BLOCK_SIZE // shape[0])
    for start in range(0, shape[1], step):
        rows, columns = slice(start + step if only_upper else None), slice(start, start + step)
        matrix[rows, columns] = block(rows, columns).T
    return matrix


class NetworkKernel:
    def __init__(self, network: Network) -> None:
        self._activation = network.activation
        # Each layer's bias variance, and the factor of its other term.
        (first, *later), widths = network.layer_priors, network.architecture.hidden
        self._layers = [(first.biases, first.weights / (network.inputs if first.per_input else 1))]
        for prior, width in zip(later, widths, strict=True):
            self._layers.append((prior.biases, prior.weights * (1 if prior.per_input else width)))

    def _variances(self, x: np.ndarray) -> list[np.ndarray]:
        """Return k(x, x) after each layer."""
        (biases, weights), *later = self._layers
        variances = [biases + weights * np.einsum("ij,ij->i", x, x)]
        for biases, weights in later:
            k = variances[-1]
            variances.append(biases + weights * EXPECTATIONS[self._activation](k, k, k))
        return variances

    def diagonal(self, x: np.ndarray) -> np.ndarray:
        return self._variances(x)[-1]

    def matrix(self, a: np.ndarray, b: np.ndarray | None = None) -> np.ndarray:
        other = a if b is None else b
        first, *later = self._layers
        left, right = self._variances(a), self._variances(other)

        def block(rows: slice, columns: slice) -> np.ndarray:
            k = first[0] + (first[1] * other[columns]) @ a[rows].T
            for layer, (biases, weights) in enumerate(later):
                variances = right[layer][columns, None], left[layer][rows]
                k = biases + weights * EXPECTATIONS[self._activation](k, *variances)
            return k

        return in_blocks(block, (len(a), len(other)), only_upper=b is None)
