"""The outputs of fitted networks. A perceptron's need only NumPy, so predicting starts quickly."""

from collections.abc import Callable

import numpy as np

from bnnbench.core.context import Context
from bnnbench.models.networks import Network, affine

_NUMBERS_AT_ONCE = 2**15  # of a layer's activations, so that they stay in cache


def evaluator(
    network: Network, parameters: np.ndarray, context: Context, is_precise: bool = False
) -> Callable[[np.ndarray], np.ndarray]:
    """Given (networks, weights), return a function from rows to their (networks, rows, outputs).

    In single precision, BLAS rounds a row differently according to its place among the others. If
    `is_precise`, a perceptron computes in double precision and rounds only its outputs.
    """
    if network.architecture.name:
        from bnnbench.models.torch_networks import chunked_evaluator

        return chunked_evaluator(network, parameters, context)
    *hidden, last = network.split(parameters)

    def outputs(x: np.ndarray) -> np.ndarray:
        x, found = x.astype(float if is_precise else parameters.dtype, copy=False), []
        step = max(_NUMBERS_AT_ONCE // (len(x) * max(network.architecture.width, 1) + 1), 1)
        for some in (slice(start, start + step) for start in range(0, len(parameters), step)):
            found.append(affine(network.features(x, [layer[some] for layer in hidden]), last[some]))
        return np.concatenate(found, dtype=parameters.dtype)

    return outputs
