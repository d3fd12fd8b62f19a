"""The part of a step that does not depend on the rows: the KL terms and Adam."""

import math
from typing import NamedTuple

import numpy as np

from bnnbench.compiling.compiler import entry_point, inline, kernel
from bnnbench.compiling.simd import (
    LANES,
    Vector,
    load,
    splat,
    store,
    total,
    transpose_square,
    where,
)
from bnnbench.compiling.special import clip, exp
from bnnbench.engines.compiled.adam import adam_step
from bnnbench.engines.compiled.mean_field.forward import layer_block
from bnnbench.engines.compiled.mean_field.layout import SIGMA, PairedNet
from bnnbench.engines.mean_field.problem import ADAM_BETAS
from bnnbench.models.likelihoods.base import LOG_ROOT_2_PI


class Optimizer(NamedTuple):
    """The optimiser's state. Each array is laid out like the weights."""

    parameters: np.ndarray  # pairs of (mean, log SD)
    first_moment: np.ndarray
    second_moment: np.ndarray
    precisions: np.ndarray  # of the prior; 0 for padding, absent biases and σ
    gradients: np.ndarray  # one for each shard of the batch
    misfits: np.ndarray  # likewise: Σ E[(y − f)²]
    infers_sigma: bool


@inline
def _variance(log_sd: Vector, precision: Vector) -> Vector:
    return where(precision > 0, exp(clip(2 * log_sd, -87.0, 88.0)), 0)


@entry_point
def set_weights(net: PairedNet, parameters: np.ndarray, precisions: np.ndarray) -> None:
    """Derive the means and variances that the passes read, exactly as a step would leave them."""
    for row in range(len(parameters)):
        for column in range(0, net.span, LANES):
            here, there = (row, column), (row, column + net.span)
            store(net.weights, here, load(parameters, here))
            store(net.weights, there, _variance(load(parameters, there), load(precisions, here)))


@kernel
def transpose_weights(net: PairedNet) -> None:
    """Refresh `net.transposed`, which the backward pass reads."""
    span, pitch = net.span, net.weights.shape[1]
    for layer in range(1, net.depth):
        for block in range(net.blocks):
            weights = layer_block(net, net.weights, layer, block)
            for row in range(0, net.blocks * span, LANES):
                out = net.transposed[layer - 1, row // span]
                for column in range(0, 2 * span, LANES):
                    half, unit = divmod(column, span)
                    end = (block * span + unit) * pitch + half * span + row % span
                    transpose_square(weights, row * pitch + column, out, end, pitch)


@inline
def noise_precision(optimizer: Optimizer, span: int) -> float:
    """Return E[σ⁻²]."""
    log_sigma = np.float64(optimizer.parameters[SIGMA, 0])
    variance = math.exp(2.0 * optimizer.parameters[SIGMA, span]) if optimizer.infers_sigma else 0.0
    return math.exp(2 * variance - 2 * log_sigma)


@kernel
def update_weights(
    net: PairedNet, optimizer: Optimizer, kl_weight: float, size: float, epsilon: float
) -> float:
    """Take one step, and clear the gradients. Returns the weighted KL, less its constant."""
    kl = splat(0)
    for row in range(len(net.weights) - 1):
        for column in range(0, net.span, LANES):
            here, there = (row, column), (row, column + net.span)
            d_mean, d_variance = splat(0), splat(0)
            for shard in range(len(optimizer.gradients)):
                gradient = optimizer.gradients[shard]
                d_mean += load(gradient, here)
                d_variance += load(gradient, there)
                store(gradient, here, splat(0))
                store(gradient, there, splat(0))
            precision = load(optimizer.precisions, here)
            mean, variance = load(optimizer.parameters, here), load(net.weights, there)
            excess = where(precision > 0, precision * variance - 1, 0)
            log_sd = where(precision > 0, load(optimizer.parameters, there), 0)
            kl += 0.5 * (excess + precision * mean * mean) - log_sd
            d_mean = where(precision > 0, d_mean + kl_weight * precision * mean, 0)
            d_log_sd = 2 * variance * d_variance + kl_weight * excess
            store(net.weights, here, adam_step(optimizer, here, d_mean, size, epsilon, ADAM_BETAS))
            log_sd = adam_step(optimizer, there, d_log_sd, size, epsilon, ADAM_BETAS)
            store(net.weights, there, _variance(log_sd, precision))
    return kl_weight * total(kl)


@kernel
def update_sigma(
    optimizer: Optimizer, span: int, rows: int, kl_weight: float, size: float, epsilon: float
) -> float:
    """Take one step, and clear the misfits. Returns the likelihood's and σ's part of the loss."""
    misfit = 0.0
    for shard in range(len(optimizer.misfits)):
        misfit += optimizer.misfits[shard]
        optimizer.misfits[shard] = 0
    misfit *= noise_precision(optimizer, span)
    a, log_t = optimizer.parameters[SIGMA, 0], optimizer.parameters[SIGMA, span]
    loss = rows * (a + LOG_ROOT_2_PI) + 0.5 * misfit
    if not optimizer.infers_sigma:
        return loss
    t2 = math.exp(2.0 * log_t)
    mean_sigma = math.exp(a + 0.5 * t2)
    d_a = rows - misfit + kl_weight * (mean_sigma - 1)
    d_log_t = 2 * t2 * misfit + kl_weight * (mean_sigma * t2 - 1)
    row = len(optimizer.parameters) + SIGMA
    adam_step(optimizer, (row, np.int64(0)), splat(d_a), size, epsilon, ADAM_BETAS)
    adam_step(optimizer, (row, span), splat(d_log_t), size, epsilon, ADAM_BETAS)
    return loss + kl_weight * (mean_sigma - a - log_t - LOG_ROOT_2_PI - 0.5)
