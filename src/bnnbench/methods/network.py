"""Multilayer perceptrons in NumPy, so that a fitted model predicts without PyTorch.

A layer is a (fan-in + 1, fan-out) matrix with the biases as its last row. Leading dimensions hold
several networks, and broadcast.
"""

from collections.abc import Callable

import numpy as np


def _erf(z: np.ndarray) -> np.ndarray:
    from scipy.special import erf  # slow to load, and most jobs do without

    return erf(z)


ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "relu": lambda z: np.maximum(z, 0),
    "erf": _erf,
    "tanh": np.tanh,
    "sigmoid": lambda z: 0.5 + 0.5 * np.tanh(0.5 * z),  # cannot overflow
}


def split_layers(flat: np.ndarray, shapes: list[tuple[int, int]]) -> list[np.ndarray]:
    """View the last dimension as one matrix a layer."""
    layers, start = [], 0
    for rows, columns in shapes:
        piece = flat[..., start : start + rows * columns]
        layers.append(piece.reshape(*flat.shape[:-1], rows, columns))
        start += rows * columns
    return layers


def affine(h: np.ndarray, layer: np.ndarray) -> np.ndarray:
    z = h @ layer[..., :-1, :]
    z += layer[..., -1:, :]
    return z


def features(layers: list[np.ndarray], x: np.ndarray, activation: str) -> np.ndarray:
    """What the last layer is given."""
    h = x.astype(layers[0].dtype, copy=False)
    for layer in layers[:-1]:
        h = ACTIVATIONS[activation](affine(h, layer))
    return h


def outputs(layers: list[np.ndarray], x: np.ndarray, activation: str) -> np.ndarray:
    """(networks, rows, outputs), one network at a time so that its activations stay in cache."""
    networks = (list(network) for network in zip(*layers, strict=True))
    return np.stack([affine(features(net, x, activation), net[-1]) for net in networks])
