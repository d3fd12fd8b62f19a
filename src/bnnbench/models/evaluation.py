"""The outputs of fitted networks. A perceptron's need only NumPy, so predicting starts quickly."""

from collections.abc import Callable

import numpy as np

from bnnbench.core.context import Context
from bnnbench.models.networks import Network, affine


def evaluator(
    network: Network, parameters: np.ndarray, context: Context
) -> Callable[[np.ndarray], np.ndarray]:
    """Given (networks, weights), return a function from rows to their (networks, rows, outputs)."""
    if network.architecture.name:
        from bnnbench.models.torch_networks import chunked_evaluator

        return chunked_evaluator(network, parameters, context)
    # One network at a time, so that its activations stay in cache.
    each = list(zip(*network.split(parameters), strict=True))

    def outputs(x: np.ndarray) -> np.ndarray:
        x = x.astype(parameters.dtype, copy=False)
        return np.stack([affine(network.features(x, hidden), last) for *hidden, last in each])

    return outputs
