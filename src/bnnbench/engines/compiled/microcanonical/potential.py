"""U and its gradient, with the likelihoods and priors of `models` differentiated by hand."""

import math
from typing import NamedTuple

import numpy as np

from bnnbench.engines.compiled.compiler import inline, kernel
from bnnbench.engines.compiled.mcmc.energy import add, dot
from bnnbench.engines.compiled.perceptron.layout import ROWS, Net, Rows
from bnnbench.engines.compiled.perceptron.misfit import CATEGORICAL, STUDENT, cross_entropy, misfit
from bnnbench.engines.compiled.perceptron.passes import backward, forward
from bnnbench.engines.compiled.simd import LANES, shifted, splat, store

_LOG_ROOT_2_PI = 0.5 * math.log(2 * math.pi)
_ROOT_2 = math.sqrt(2)


class Noise(NamedTuple):
    kind: int
    sigma: float  # 0 if it is inferred
    floor: float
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


@kernel
def _digamma(x: float) -> float:
    """Its recurrence up to 10, and then its asymptotic series."""
    shift = 0.0
    while 0 < x < 10:
        shift, x = shift - 1 / x, x + 1
    s = 1 / (x * x)
    return shift + math.log(x) - 0.5 / x - s * (1 / 12 - s * (1 / 120 - s / 252))


@inline
def _sweep(net: Net, rows: Rows, noise: Noise, precision: float) -> tuple[float, float]:
    """The sums of `misfit` over all rows, with the first one's gradient in `net.gradients`."""
    for at in range(0, len(net.gradients), LANES):
        store(net.gradients, at, splat(0))
    first = second = 0.0
    for block in range(len(rows.x)):
        x, y, left = rows.x[block], shifted(rows.y, block * ROWS), rows.size - block * ROWS
        forward(net, x)
        if noise.kind == CATEGORICAL:
            first += cross_entropy(net.f, y, left, net.outputs)
        else:
            sums = misfit(noise.kind, net.f, y, left, precision, noise.floor, 0.0)
            first, second = first + sums[0], second + sums[1]
        backward(net, x)
    return first, second


@kernel
def potential(
    net: Net, rows: Rows, noise: Noise, penalty: Penalty, position: np.ndarray, out: np.ndarray
) -> float:
    """U, as these rows estimate it, with its gradient in `out`."""
    count, last = len(penalty.sds), len(position) - 1
    for i in range(count):
        weight = position[i] * penalty.sds[i]
        net.weights[net.slots[i, 0]] = net.weights[net.slots[i, 1]] = weight
    excess = 0.0 if noise.sigma else math.exp(position[count])
    sigma = noise.sigma if noise.sigma else noise.unknowns[0, 0] + excess
    df = noise.unknowns[-1, 0] + math.exp(position[last]) if noise.kind == STUDENT else 1.0
    first, second = _sweep(net, rows, noise, 1 / (df * sigma * sigma))
    first, second = first / rows.size, second / rows.size
    # A row's mean loss, its slope by the first sum, and its slope by log σ.
    loss = first if noise.kind == CATEGORICAL else first + _LOG_ROOT_2_PI
    factor, by_sigma = 1.0, 1 - 2 * first
    if noise.kind == STUDENT:
        factor, by_sigma = df + 1, 1 - (df + 1) * second
        loss = factor * first + 0.5 * math.log(math.pi * df)
        loss += math.lgamma(df / 2) - math.lgamma(factor / 2)
        by_df = first + 0.5 * (by_sigma / df + _digamma(df / 2) - _digamma(factor / 2))
        out[last] = noise.weight * by_df * math.exp(position[last])
    if not noise.sigma:
        out[count] = noise.weight * by_sigma * excess / sigma
    factor *= noise.weight / rows.size
    for i in range(count):
        out[i] = factor * penalty.sds[i] * net.gradients[net.slots[i, 0]]
    value = noise.weight * (loss + math.log(sigma)) + _add_prior(penalty, position, count, out)
    for i in range(len(noise.unknowns)):
        shape, rate, t = noise.unknowns[i, 1], noise.unknowns[i, 2], position[count + i]
        value += rate * math.exp(t) - shape * t
        out[count + i] += rate * math.exp(t) - shape
    return value
