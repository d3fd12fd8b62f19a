"""U and its gradient, with the likelihoods and priors of `models` differentiated by hand."""

import math
from typing import NamedTuple

import numpy as np

from bnnbench.engines.compiled.compiler import inline, kernel
from bnnbench.engines.compiled.mcmc.energy import add, dot
from bnnbench.engines.compiled.perceptron.layout import ROWS, Net, Rows
from bnnbench.engines.compiled.perceptron.misfit import CompiledLikelihood, misfit
from bnnbench.engines.compiled.perceptron.passes import backward, forward
from bnnbench.engines.compiled.simd import LANES, shifted, splat, store

_ROOT_2 = math.sqrt(2)


class Noise(NamedTuple):
    likelihood: CompiledLikelihood
    unknowns: np.ndarray  # as `Problem` has them
    weight: float  # of a mean log-likelihood in U: the training rows over the temperature


class Penalty(NamedTuple):
    """The prior's SDs, and the rest as `WeightPrior` has it."""

    sds: np.ndarray
    blocks: np.ndarray
    is_laplace: bool
    shape: float
    rate: float
    constant: float


@kernel
def _add_prior(penalty: Penalty, position: np.ndarray, count: int, out: np.ndarray) -> float:
    """A Gaussian's share of U and of `out`, less what another family replaces, plus its own."""
    value = 0.5 * dot(position[:count], position) + penalty.constant
    add(out[:count], 1.0, position)
    for block in range(len(penalty.blocks)):
        start, size = penalty.blocks[block, 0], penalty.blocks[block, 2]
        for first in range(start, start + penalty.blocks[block, 1] * size, size):
            z, slopes = position[first : first + size], out[first : first + size]
            half, power = 0.5 * dot(z, z), penalty.shape + size / 2
            if penalty.is_laplace:
                for i in range(size):
                    value += _ROOT_2 * abs(z[i])
                    slopes[i] += math.copysign(_ROOT_2, z[i]) - z[i]
            else:
                value += power * math.log(penalty.rate + half)
                add(slopes, power / (penalty.rate + half) - 1, z)
            value -= half
    return value


@inline
def _sweep(net: Net, rows: Rows, noise: Noise) -> float:
    """Return the sum of −log p over the rows, and leave its gradient in `net.gradients`."""
    for at in range(0, len(net.gradients), LANES):
        store(net.gradients, at, splat(0))
    loss = 0.0
    for block in range(len(rows.x)):
        x, y, left = rows.x[block], shifted(rows.y, block * ROWS), rows.size - block * ROWS
        forward(net, x)
        loss += misfit(noise.likelihood, net.f, y, left, 0 if block else rows.size)
        backward(net, x)
    return loss


@kernel
def potential(
    net: Net, rows: Rows, noise: Noise, penalty: Penalty, position: np.ndarray, out: np.ndarray
) -> float:
    """U, as these rows estimate it, with its gradient in `out`."""
    count, likelihood = len(penalty.sds), noise.likelihood
    for i in range(count):
        weight = position[i] * penalty.sds[i]
        net.weights[net.slots[i, 0]] = net.weights[net.slots[i, 1]] = weight
    for i, place in enumerate(likelihood.places):
        likelihood.values[place] = noise.unknowns[i, 0] + math.exp(position[count + i])
        likelihood.slopes[place] = 0
    loss, factor = _sweep(net, rows, noise), noise.weight / rows.size
    for i in range(count):
        out[i] = factor * penalty.sds[i] * net.gradients[net.slots[i, 0]]
    value = factor * loss + _add_prior(penalty, position, count, out)
    for i, place in enumerate(likelihood.places):
        shape, rate, t = noise.unknowns[i, 1], noise.unknowns[i, 2], position[count + i]
        slope = factor * likelihood.slopes[place] * math.exp(t) / likelihood.values[place]
        value += rate * math.exp(t) - shape * t
        out[count + i] = slope + (rate * math.exp(t) - shape)
    return value
