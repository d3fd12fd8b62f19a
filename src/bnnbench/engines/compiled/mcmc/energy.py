"""The potential energy and its gradient, by a hand-derived backward pass.

Its loops run over whole rows, and are plain enough for LLVM to vectorise.
"""

import math
from typing import NamedTuple

import numba
import numpy as np

from bnnbench.engines.compiled.compiler import entry_point, inline, kernel

ACTIVATIONS = ("relu", "erf", "tanh", "sigmoid", "gelu", "silu")
_RELU, _ERF, _TANH, _SIGMOID, _GELU = range(5)


class Model(NamedTuple):
    y: np.ndarray
    sigma: float  # 0 if it is inferred
    activation: int  # an index into ACTIVATIONS
    layers: np.ndarray  # for each: where its weights start, fan-in + 1, and fan-out
    free: np.ndarray  # the weights that exist
    prior_sds: np.ndarray  # of those
    weights: np.ndarray
    d_weights: np.ndarray
    given: np.ndarray  # (layer, unit, row): each layer's inputs, and then a row of ones
    deltas: np.ndarray  # likewise: its sums, then their activations' slopes, then ∂U/∂sums
    spare: np.ndarray  # one row


# A sum is vectorised only if its terms may be reordered.
@numba.njit(fastmath={"reassoc", "contract"}, no_cpython_wrapper=True, _nrt=False)
def dot(a: np.ndarray, b: np.ndarray) -> float:
    """Over the length of `a`; `b` may be longer."""
    result = 0.0
    for i in range(len(a)):
        result += a[i] * b[i]
    return result


@inline
def assign(out: np.ndarray, factor: float, values: np.ndarray) -> None:
    """out = factor · values"""
    for i in range(len(out)):
        out[i] = factor * values[i]


@inline
def add(out: np.ndarray, factor: float, values: np.ndarray) -> None:
    """out += factor · values"""
    for i in range(len(out)):
        out[i] += factor * values[i]


@inline
def multiply(out: np.ndarray, values: np.ndarray) -> None:
    """out *= values"""
    for i in range(len(out)):
        out[i] *= values[i]


@kernel
def _activate(kind: int, z: np.ndarray, h: np.ndarray) -> None:
    """Write the activations to `h`, and their slopes over `z`."""
    if kind == _RELU:
        for i in range(len(z)):
            slope = 1.0 if z[i] > 0 else 0.0
            h[i], z[i] = slope * z[i], slope
    elif kind == _ERF:
        for i in range(len(z)):
            h[i], z[i] = math.erf(z[i]), 2 / math.sqrt(math.pi) * math.exp(-z[i] * z[i])
    elif kind == _TANH:
        for i in range(len(z)):
            h[i] = math.tanh(z[i])
            z[i] = 1 - h[i] * h[i]
    elif kind == _SIGMOID:
        for i in range(len(z)):
            h[i] = 1 / (1 + math.exp(-z[i]))
            z[i] = h[i] * (1 - h[i])
    elif kind == _GELU:
        for i in range(len(z)):
            gate = 0.5 + 0.5 * math.erf(z[i] / math.sqrt(2))
            density = math.exp(-0.5 * z[i] * z[i]) / math.sqrt(2 * math.pi)
            h[i], z[i] = gate * z[i], gate + density * z[i]
    else:
        for i in range(len(z)):
            gate = 1 / (1 + math.exp(-z[i]))
            h[i], z[i] = gate * z[i], gate * (1 + z[i] * (1 - gate))


@kernel
def _forward(model: Model) -> None:
    for layer in range(len(model.layers)):
        start, rows, units = model.layers[layer]
        for unit in range(units):
            z = model.deltas[layer, unit]
            assign(z, model.weights[start + unit], model.given[layer, 0])
            for k in range(1, rows):
                add(z, model.weights[start + k * units + unit], model.given[layer, k])
            if layer + 1 < len(model.layers):
                _activate(model.activation, z, model.given[layer + 1, unit])


@kernel
def _backward(model: Model) -> None:
    for layer in range(len(model.layers) - 1, -1, -1):
        start, rows, units = model.layers[layer]
        deltas = model.deltas[layer]
        for k in range(rows):
            at = start + k * units
            for unit in range(units):
                model.d_weights[at + unit] = dot(model.given[layer, k], deltas[unit])
            if layer and k + 1 < rows:
                assign(model.spare, model.weights[at], deltas[0])
                for unit in range(1, units):
                    add(model.spare, model.weights[at + unit], deltas[unit])
                multiply(model.deltas[layer - 1, k], model.spare)


@entry_point
def energy(model: Model, position: np.ndarray, gradient: np.ndarray) -> float:
    """U, or infinity if it overflows. Fills `gradient`, unless that is empty."""
    count, rows = len(model.free), len(model.y)
    for i in range(count):
        model.weights[model.free[i]] = position[i] * model.prior_sds[i]
    _forward(model)
    errors = model.deltas[-1, 0]
    add(errors, -1.0, model.y)
    sigma = model.sigma if model.sigma else math.exp(position[-1])
    misfit = dot(errors, errors) / (sigma * sigma)
    value = 0.5 * (dot(position[:count], position) + misfit)
    if not model.sigma:
        value += (rows - 1) * position[-1] + sigma
    if len(gradient):
        assign(errors, 1 / (sigma * sigma), errors)
        _backward(model)
        for i in range(count):
            gradient[i] = position[i] + model.d_weights[model.free[i]] * model.prior_sds[i]
        if not model.sigma:
            gradient[-1] = rows - 1 + sigma - misfit
    return value if math.isfinite(value) else math.inf
