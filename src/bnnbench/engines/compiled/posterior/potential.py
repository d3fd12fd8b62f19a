"""U and its gradient, with the priors of `models` differentiated by hand."""

import math
from typing import NamedTuple

import numpy as np

from bnnbench.compiling.compiler import (
    FLUSH_DENORMALS,
    entry_point,
    kernel,
    swap_denormal_mode,
)
from bnnbench.compiling.simd import LANES, shifted, splat, store
from bnnbench.engines.compiled.perceptron.layout import ROWS, Net, Rows
from bnnbench.engines.compiled.perceptron.misfit import CompiledLikelihood, misfit
from bnnbench.engines.compiled.perceptron.passes import backward, forward
from bnnbench.engines.compiled.posterior.vectors import add, dot

_ROOT_2 = math.sqrt(2)


class CompiledPosterior(NamedTuple):
    """A `Posterior` without its rows. The fields from `blocks` on are those of `WeightPrior`."""

    net: Net
    likelihood: CompiledLikelihood
    weight: float  # of a mean log-likelihood in U: the training rows over the temperature
    unknowns: np.ndarray
    prior_sds: np.ndarray
    blocks: np.ndarray
    is_laplace: bool
    hyperprior: tuple[float, float]
    constant: float


@kernel
def _add_prior(model: CompiledPosterior, weights: np.ndarray, out: np.ndarray) -> float:
    """Return the weights' penalty and add its slopes to `out`: a Gaussian's, then any change."""
    value, (shape, rate) = 0.5 * dot(weights, weights) + model.constant, model.hyperprior
    add(out[: len(weights)], 1.0, weights)
    for block in range(len(model.blocks)):
        start, size = model.blocks[block, 0], model.blocks[block, 2]
        for first in range(start, start + model.blocks[block, 1] * size, size):
            z, slopes = weights[first : first + size], out[first : first + size]
            half, power = 0.5 * dot(z, z), shape + size / 2
            if model.is_laplace:
                for i in range(size):
                    value += _ROOT_2 * abs(z[i])
                    slopes[i] += math.copysign(_ROOT_2, z[i]) - z[i]
            else:
                value += power * math.log(rate + half)
                add(slopes, power / (rate + half) - 1, z)
            value -= half
    return value


@kernel
def potential(
    model: CompiledPosterior, rows: Rows, position: np.ndarray, out: np.ndarray, goes_back: bool
) -> float:
    """Return U as these rows estimate it. If it `goes_back`, `out` becomes the gradient."""
    net, likelihood, sds, count = model.net, model.likelihood, model.prior_sds, len(model.prior_sds)
    for i in range(count):
        net.weights[net.slots[i, 0]] = net.weights[net.slots[i, 1]] = position[i] * sds[i]
    for at in range(0, len(net.gradients), LANES):
        store(net.gradients, at, splat(0))
    for i, place in enumerate(likelihood.places):
        likelihood.values[place] = model.unknowns[i, 0] + math.exp(position[count + i])
        likelihood.slopes[place] = 0
    loss, factor = 0.0, model.weight / rows.size
    for block in range(len(rows.x)):
        x, y, left = rows.x[block], shifted(rows.y, block * ROWS), rows.size - block * ROWS
        forward(net, x)
        loss += misfit(likelihood, net.f, y, left, 0 if block else rows.size)
        if goes_back:
            backward(net, x)
    for i in range(count):
        out[i] = factor * sds[i] * net.gradients[net.slots[i, 0]]
    value = factor * loss + _add_prior(model, position[:count], out)
    for i, place in enumerate(likelihood.places):
        shape, rate, t = model.unknowns[i, 1], model.unknowns[i, 2], position[count + i]
        slope = factor * likelihood.slopes[place] * math.exp(t) / likelihood.values[place]
        value += rate * math.exp(t) - shape * t
        out[count + i] = slope + (rate * math.exp(t) - shape)
    return value if math.isfinite(value) else math.inf


@entry_point
def evaluate(
    model: CompiledPosterior,
    rows: Rows,
    positions: np.ndarray,
    values: np.ndarray,
    gradients: np.ndarray,
    goes_back: bool,
) -> None:
    """Fill `values` and `gradients` for each position."""
    mode = swap_denormal_mode(FLUSH_DENORMALS)
    for chain in range(len(positions)):
        values[chain] = potential(model, rows, positions[chain], gradients[chain], goes_back)
    swap_denormal_mode(mode)
