"""The outputs of fitted networks. A perceptron's need only NumPy, so predicting starts quickly."""

from collections.abc import Callable

import numpy as np

from bnnbench.core.context import Context
from bnnbench.models.networks import Network, affine

_NUMBERS_AT_ONCE = 2**15  # of a layer's activations, so that they stay in cache


def _precise_affine(h: np.ndarray, layer: np.ndarray) -> np.ndarray:
    """Sum in double precision, since BLAS rounds a row differently by its place among the rows."""
    return np.matmul(h, layer[..., :-1, :], dtype=float).astype(h.dtype) + layer[..., -1:, :]


def evaluator(
    network: Network, parameters: np.ndarray, context: Context, is_precise: bool = False
) -> Callable[[np.ndarray], np.ndarray]:
    """Given (networks, weights), return a function from rows to their (networks, rows, outputs).

    If `is_precise`, a perceptron is slower, and its outputs for a row do not depend on the others.
    """
    if network.architecture.name:
        from bnnbench.models.torch_networks import chunked_evaluator

        return chunked_evaluator(network, parameters, context)
    *hidden, last = network.split(parameters)
    dense = _precise_affine if is_precise else affine

    def outputs(x: np.ndarray) -> np.ndarray:
        x, found = x.astype(parameters.dtype, copy=False), []
        step = max(_NUMBERS_AT_ONCE // (len(x) * max(network.architecture.width, 1) + 1), 1)
        for some in (slice(start, start + step) for start in range(0, len(parameters), step)):
            h = network.features(x, [layer[some] for layer in hidden], dense)
            found.append(dense(h, last[some]))
        return np.concatenate(found)

    return outputs
