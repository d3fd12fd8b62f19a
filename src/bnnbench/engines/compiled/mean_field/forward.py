"""The forward pass of one tile of rows.

Hidden layers before the last are sampled by local reparameterisation. The last hidden layer and
the output are integrated in closed form.
"""

import numpy as np

from bnnbench.compiling.compiler import kernel, view
from bnnbench.compiling.simd import (
    LANES,
    bitmask,
    inverse_sqrt,
    item,
    load,
    row_totals,
    store,
    where,
)
from bnnbench.compiling.special import normal_tail
from bnnbench.engines.compiled.mean_field.layout import MEAN, OUTPUT_BIAS, PairedNet
from bnnbench.engines.compiled.mean_field.products import multiply, multiply_inputs
from bnnbench.engines.compiled.random import Stream, fill_normal
from bnnbench.engines.mean_field.problem import VARIANCE_FLOOR


@view
def layer_block(net: PairedNet, pairs: np.ndarray, layer: int, block: int) -> np.ndarray:
    """Return the rows of `pairs` for one block of a hidden layer's units. The biases come last."""
    rows = (net.blocks * net.span if layer else net.inputs) + 1
    start = net.starts[layer] + block * rows
    return pairs[start : start + rows]


@kernel
def gather(net: PairedNet, x: np.ndarray, rows: np.ndarray) -> None:
    """Lay out rows as (x, x²) for a hidden layer, or as (mean x, variance 0) for the output."""
    for feature in range(0, net.inputs, LANES):
        block, column = divmod(feature, net.span)
        for row in range(len(rows)):
            value = load(x, (item(rows, row), feature))
            store(net.x, (block, row, column), value)
            if net.depth:
                store(net.x, (block, row, column + net.span), value * value)


@kernel
def preactivate(
    net: PairedNet, layer: int, block: int, below: np.ndarray, masks: np.ndarray, out: np.ndarray
) -> None:
    """Write the (mean, variance) of one block of pre-activations, for `len(out)` rows."""
    weights = layer_block(net, net.weights, layer, block)
    for source in range(len(below)):
        start = out if source else weights[-1:]
        fired = masks[source][: len(out)]
        arguments = (net.span, fired, below[source], weights[source * net.span :], start, out)
        multiply(*arguments) if layer else multiply_inputs(*arguments)


@kernel
def sample_relu(
    span: int, moments: np.ndarray, noise: np.ndarray, out: np.ndarray, masks: np.ndarray
) -> None:
    """Draw h = relu(m + s ε). `noise` goes from ε to ε / 2s."""
    for row in range(len(out)):
        fired = 0
        for column in range(0, span, LANES):
            mean, variance = load(moments, (row, column)), load(moments, (row, column + span))
            scaled = load(noise, row * span + column) * inverse_sqrt(variance + VARIANCE_FLOOR)
            value = mean + variance * scaled
            store(out, (row, column), where(value > 0, value, 0))
            store(noise, row * span + column, 0.5 * scaled)
            fired |= bitmask(value > 0) << column
        masks[row] = fired


@kernel
def integrate_relu(span: int, moments: np.ndarray, out: np.ndarray, slopes: np.ndarray) -> None:
    """Write (E[h], Var[h]) to `out`, and E[h]'s derivatives (Φ, φ / 2s) to `slopes`.

    With z = m / s and r = φ(z) − |z| Φ(−|z|),  E[h] = relu(m) + s r  and
    Var[h] = s² (Φ(z) − r (|z| + r)).  Unlike E[h²] − E[h]², this does not cancel for large z.
    """
    for column in range(0, span, LANES):
        for row in range(len(out)):
            mean, variance = load(moments, (row, column)), load(moments, (row, column + span))
            precision = inverse_sqrt(variance + VARIANCE_FLOOR)
            positive = mean > 0
            z = where(positive, mean, 0 - mean) * precision
            density, tail = normal_tail(z)
            r = density - z * tail
            cdf = where(positive, 1 - tail, tail)
            store(out, (row, column), where(positive, mean, 0) + variance * precision * r)
            store(out, (row, column + span), variance * (cdf - r * (z + r)))
            store(slopes, (row, column), cdf)
            store(slopes, (row, column + span), 0.5 * density * precision)


@view
def layer_input(net: PairedNet, layer: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs and masks that feed a layer. The output counts as layer `depth`."""
    if layer:
        return net.activations[layer - 1], net.masks[layer - 1]
    return net.x, net.input_masks


@kernel
def read_out(net: PairedNet, rows: int, moment: int) -> None:
    """Write the output's MEAN or VARIANCE for each row, from the moments of its inputs."""
    span, weights = net.span, net.weights[net.starts[net.depth] :]
    top, sums = layer_input(net, net.depth)[0], net.sums
    for block in range(net.blocks):
        for column in range(0, span, LANES):
            mu, v = load(weights, (block, column)), load(weights, (block, column + span))
            for row in range(rows):
                h = load(top, (block, row, column))
                if moment == MEAN:
                    part = mu * h
                else:
                    spread = load(top, (block, row, column + span))
                    part = v * (h * h + spread) + mu * mu * spread
                store(sums, row * LANES, part + load(sums, row * LANES) if block + column else part)
    bias = weights[OUTPUT_BIAS, moment * span]
    for row in range(0, rows, LANES):
        store(net.output, (moment, row), row_totals(sums, row * LANES, LANES) + bias)


@kernel
def forward(net: PairedNet, rows: int, stream: Stream, repeat: bool) -> None:
    """Pass `net.x` through to the output's mean, in `net.output[MEAN]`.

    A sampled first layer has the same moments for every draw. They are left in
    `net.signals[1]`, and `repeat` says that they are still there.
    """
    for layer in range(net.depth):
        below, masks = layer_input(net, layer)
        for block in range(net.blocks):
            out = net.activations[layer, block][:rows]
            is_kept = layer == 0 and net.depth > 1
            moments = net.signals[1, block][:rows] if is_kept else out
            if not (is_kept and repeat):
                preactivate(net, layer, block, below, masks, moments)
            if layer == net.depth - 1:
                integrate_relu(net.span, moments, out, net.signals[0, block])
            else:
                noise = net.noise[layer, block]
                fill_normal(noise, rows * net.span, stream, layer * net.blocks + block)
                sample_relu(net.span, moments, noise, out, net.masks[layer, block])
    read_out(net, rows, np.int64(MEAN))
