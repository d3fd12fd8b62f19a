"""The gradient of  scale / 2 × Σ_rows ((y − mean)² + variance),  after `forward`.

Gradients are pairs (∂/∂mean, ∂/∂variance), laid out like the weights, and are added to.
"""

import numpy as np

from bnnbench.compiling.compiler import inline, kernel
from bnnbench.compiling.simd import (
    LANES,
    Vector,
    bitmask,
    item,
    lane_numbers,
    load,
    signed_to_float,
    splat,
    store,
    total,
    where,
)
from bnnbench.engines.compiled.mean_field.forward import layer_block, layer_input
from bnnbench.engines.compiled.mean_field.layout import MASK_BITS, MEAN, OUTPUT_BIAS, PairedNet
from bnnbench.engines.compiled.mean_field.products import (
    multiply_inputs_transposed,
    multiply_signal,
    multiply_transposed,
    transpose_masks,
)


@inline
def _add_pair(
    pairs: np.ndarray, row: int, column: int, span: int, first: Vector, second: Vector
) -> None:
    store(pairs, (row, column), load(pairs, (row, column)) + first)
    store(pairs, (row, column + span), load(pairs, (row, column + span)) + second)


@kernel
def _pull_to_targets(
    means: np.ndarray, y: np.ndarray, rows: np.ndarray, scale: float
) -> tuple[float, float]:
    """Turn each mean into its pull, scale × (mean − y). Returns Σ (mean − y)² and Σ pull."""
    for row in range(len(rows)):
        means[row] -= item(y, rows[row])
    squares, pulls = splat(0), splat(0)
    for row in range(0, len(rows), LANES):
        error = where(len(rows) - row > signed_to_float(lane_numbers()), load(means, row), 0)
        store(means, row, scale * error)
        squares += error * error
        pulls += scale * error
    return total(squares), total(pulls)


@kernel
def _output_weights(
    net: PairedNet, top: np.ndarray, pulls: np.ndarray, scale: float, gradient: np.ndarray
) -> float:
    """Add the output layer's gradient, and return the sum of the output's variances.

    `pulls` is ∂/∂mean of each row's output; ∂/∂variance is scale / 2 for all of them.
    """
    span, start, variances = net.span, net.starts[net.depth], splat(0)
    for block in range(net.blocks):
        for column in range(0, span, LANES):
            pulled, squares, spreads = splat(0), splat(0), splat(0)
            for row in range(len(pulls)):
                h = load(top, (block, row, column))
                pulled += item(pulls, row) * h
                squares += h * h
                spreads += load(top, (block, row, column + span))
            weights = net.weights[start + block]
            mu, v = load(weights, column), load(weights, column + span)
            variances += v * (squares + spreads) + mu * mu * spreads
            d_mean = pulled + scale * mu * spreads
            d_variance = 0.5 * scale * (squares + spreads)
            _add_pair(gradient, start + block, column, span, d_mean, d_variance)
    return total(variances) + len(pulls) * net.weights[OUTPUT_BIAS, span]


@kernel
def _through_integral(
    net: PairedNet, block: int, pulls: np.ndarray, scale: float, bias: np.ndarray
) -> None:
    """Turn the last hidden layer's slopes into the gradients of its pre-activations."""
    span, weights = net.span, net.weights[net.starts[net.depth] + block]
    top, masks = net.activations[-1, block], net.masks[-1, block]
    signal = net.signals[0, block]
    for column in range(0, span, LANES):
        mu = load(weights, column)
        by_square, by_spread = scale * load(weights, column + span), scale * mu * mu
        mean_sum, variance_sum = splat(0), splat(0)
        for row in range(len(pulls)):
            h = load(top, (row, column))
            cdf, slope = load(signal, (row, column)), load(signal, (row, column + span))
            pull = item(pulls, row) * mu
            d_mean = pull * cdf + h * (by_square + by_spread * (1 - cdf))
            d_variance = slope * (pull - by_spread * h) + 0.5 * (by_square + by_spread) * cdf
            store(signal, (row, column), d_mean)
            store(signal, (row, column + span), d_variance)
            if net.depth > 1:
                masks[row] = (masks[row] if column else 0) | bitmask(cdf > 0) << column
            mean_sum += d_mean
            variance_sum += d_variance
        _add_pair(bias, 0, column, span, mean_sum, variance_sum)


@kernel
def _through_sample(
    span: int, signal: np.ndarray, activations: np.ndarray, slopes: np.ndarray, bias: np.ndarray
) -> None:
    """Turn the gradients of (h, h²) into those of the pre-activations' (mean, variance)."""
    for row in range(len(signal)):
        for column in range(0, span, LANES):
            h = load(activations, (row, column))
            d_h = load(signal, (row, column)) + 2 * h * load(signal, (row, column + span))
            d_mean = where(h > 0, d_h, 0)
            d_variance = d_mean * load(slopes, row * span + column)
            store(signal, (row, column), d_mean)
            store(signal, (row, column + span), d_variance)
            _add_pair(bias, 0, column, span, d_mean, d_variance)


@kernel
def _hidden_weights(
    net: PairedNet, layer: int, signal: np.ndarray, rows: int, gradient: np.ndarray
) -> None:
    below, masks = layer_input(net, layer)
    for source in range(len(below)):
        for first in range(0, rows, MASK_BITS):
            count = min(MASK_BITS, rows - first)
            fired = net.unit_masks[source, first // MASK_BITS]
            if layer:
                transpose_masks(masks[source][first : first + count], fired)
            else:
                for unit in range(net.span):
                    fired[unit] = -1 if count == MASK_BITS else (1 << count) - 1
    for block in range(net.blocks):
        weights = layer_block(net, gradient, layer, block)[:-1]
        for first in range(0, rows, MASK_BITS):
            for source in range(len(below)):
                out = weights[source * net.span : (source + 1) * net.span]
                fired = net.unit_masks[source, first // MASK_BITS][: len(out)]
                a, b = below[source][first:], signal[block][first:]
                arguments = (net.span, fired, a, b, out, out)
                multiply_transposed(*arguments) if layer else multiply_inputs_transposed(*arguments)


@kernel
def backward(
    net: PairedNet, y: np.ndarray, rows: np.ndarray, scale: float, gradient: np.ndarray
) -> float:
    """Add the gradient for the targets `y[rows]`. Returns Σ ((y − mean)² + variance)."""
    count, span = len(rows), net.span
    misfit, pull_sum = _pull_to_targets(net.output[MEAN], y, rows, scale)
    pulls = net.output[MEAN][:count]
    gradient[OUTPUT_BIAS, 0] += pull_sum
    gradient[OUTPUT_BIAS, span] += 0.5 * scale * count
    misfit += _output_weights(net, layer_input(net, net.depth)[0], pulls, scale, gradient)

    signal, above = net.signals[0], net.signals[1]
    for layer in range(net.depth - 1, -1, -1):
        for block in range(net.blocks):
            bias = layer_block(net, gradient, layer, block)[-1:]
            if layer == net.depth - 1:
                _through_integral(net, block, pulls, scale, bias)
                continue
            out = signal[block][:count]
            for source in range(net.blocks):
                weights = net.transposed[layer, block][source * span :]
                fired = net.masks[layer + 1, source][:count]
                start = out if source else net.zeros
                multiply_signal(span, fired, above[source], weights, start, out)
            activations, slopes = net.activations[layer, block], net.noise[layer, block]
            _through_sample(span, out, activations, slopes, bias)
        _hidden_weights(net, layer, signal, count, gradient)
        signal, above = above, signal
    return misfit
