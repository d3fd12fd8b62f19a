"""The forward pass of one tile of rows.

Hidden layers before the last are sampled by local reparameterisation. The last hidden layer and
the output are integrated in closed form.
"""

import numpy as np

from bnnbench.methods.compiled.compiler import kernel, view
from bnnbench.methods.compiled.random import Stream, fill_normal
from bnnbench.methods.compiled.simd import (
    LANES,
    bitmask,
    inverse_sqrt,
    load,
    row_totals,
    splat,
    store,
    where,
)
from bnnbench.methods.compiled.special import normal_tail
from bnnbench.methods.mfvi.native.layout import OUTPUT_BIAS, Network, Scratch
from bnnbench.methods.mfvi.native.products import multiply
from bnnbench.methods.mfvi.problem import VARIANCE_FLOOR


@view
def layer_block(net: Network, pairs: np.ndarray, layer: int, block: int) -> np.ndarray:
    """The rows of `pairs` for one block of a hidden layer's units. The biases come last."""
    rows = (net.blocks * net.span if layer else net.inputs) + 1
    start = net.starts[layer] + block * rows
    return pairs[start : start + rows]


@kernel
def gather(net: Network, x: np.ndarray, rows: np.ndarray, inputs: np.ndarray) -> None:
    """Pairs of (x, x²) for a hidden layer; without one, the output reads (mean x, variance 0)."""
    square = 1.0 if net.depth else 0.0
    for feature in range(0, net.inputs, LANES):
        block, column = divmod(feature, net.span)
        for row in range(len(rows)):
            value = load(x, (rows[row], feature))
            store(inputs, (block, row, column), value)
            store(inputs, (block, row, column + net.span), value * value * square)


@kernel
def preactivate(
    net: Network, layer: int, block: int, below: np.ndarray, masks: np.ndarray, out: np.ndarray
) -> None:
    """Write the (mean, variance) of one block of pre-activations, for `len(out)` rows."""
    weights = layer_block(net, net.weights, layer, block)
    for source in range(len(below)):
        start = out if source else weights[-1:]
        fired = masks[source][: len(out)]
        multiply(
            net.span, not layer, fired, below[source], weights[source * net.span :], start, out
        )


@kernel
def sample_relu(
    span: int, moments: np.ndarray, noise: np.ndarray, out: np.ndarray, masks: np.ndarray
) -> None:
    """Draw h = relu(m + s ε) and write (h, h²). `noise` goes from ε to ε / 2s."""
    for row in range(len(out)):
        fired = 0
        for column in range(0, span, LANES):
            mean, variance = load(moments, (row, column)), load(moments, (row, column + span))
            scaled = load(noise, row * span + column) * inverse_sqrt(variance + VARIANCE_FLOOR)
            value = mean + variance * scaled
            h = where(value > 0, value, 0)
            store(out, (row, column), h)
            store(out, (row, column + span), h * h)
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


@kernel
def read_out(
    net: Network, top: np.ndarray, rows: int, sums: np.ndarray, output: np.ndarray
) -> None:
    """The output's mean and variance, from the means and variances of its inputs."""
    span, weights = net.span, net.weights[net.starts[net.depth] :]
    for block in range(net.blocks):
        for column in range(0, span, LANES):
            mu, v = load(weights, (block, column)), load(weights, (block, column + span))
            is_first = block + column == 0
            for row in range(rows):
                h, spread = load(top, (block, row, column)), load(top, (block, row, column + span))
                mean = splat(0) if is_first else load(sums, (0, row, 0))
                variance = splat(0) if is_first else load(sums, (1, row, 0))
                store(sums, (0, row, 0), mean + mu * h)
                store(sums, (1, row, 0), variance + (v * (h * h + spread) + mu * mu * spread))
    for moment in range(2):
        bias = weights[OUTPUT_BIAS, moment * span]
        for row in range(0, rows, LANES):
            store(output, (moment, row), row_totals(sums[moment], row * LANES, LANES) + bias)


@view
def layer_input(scratch: Scratch, layer: int) -> tuple[np.ndarray, np.ndarray]:
    """The pairs and masks that feed a layer. The output counts as layer `depth`."""
    if layer:
        return scratch.activations[layer - 1], scratch.masks[layer - 1]
    return scratch.inputs, scratch.input_masks


@kernel
def forward(net: Network, scratch: Scratch, rows: int, stream: Stream, repeat: bool) -> None:
    """Pass `scratch.inputs` through to `scratch.output`.

    The first layer's moments are the same for every draw. They are left in `scratch.signals[1]`,
    and `repeat` says that they are still there.
    """
    for layer in range(net.depth):
        below, masks = layer_input(scratch, layer)
        for block in range(net.blocks):
            out = scratch.activations[layer, block][:rows]
            moments = out if layer else scratch.signals[1, block][:rows]
            if layer or not repeat:
                preactivate(net, layer, block, below, masks, moments)
            if layer == net.depth - 1:
                integrate_relu(net.span, moments, out, scratch.signals[0, block])
            else:
                noise = scratch.noise[layer, block]
                fill_normal(noise, rows * net.span, stream, layer * net.blocks + block)
                sample_relu(net.span, moments, noise, out, scratch.masks[layer, block])
    read_out(net, layer_input(scratch, net.depth)[0], rows, scratch.sums, scratch.output)
