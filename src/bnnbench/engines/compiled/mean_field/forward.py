"""The forward pass of one tile of rows.

Hidden layers before the last are sampled by local reparameterisation. The last hidden layer and
the output are integrated in closed form.
"""

import numpy as np

from bnnbench.engines.compiled.compiler import kernel, view
from bnnbench.engines.compiled.mean_field.layout import MEAN, OUTPUT_BIAS, Network, Scratch
from bnnbench.engines.compiled.mean_field.products import multiply, multiply_inputs
from bnnbench.engines.compiled.random import Stream, fill_normal
from bnnbench.engines.compiled.simd import (
    LANES,
    bitmask,
    inverse_sqrt,
    item,
    load,
    row_totals,
    store,
    where,
)
from bnnbench.engines.compiled.special import normal_tail
from bnnbench.engines.mean_field.problem import VARIANCE_FLOOR


@view
def layer_block(net: Network, pairs: np.ndarray, layer: int, block: int) -> np.ndarray:
    """The rows of `pairs` for one block of a hidden layer's units. The biases come last."""
    rows = (net.blocks * net.span if layer else net.inputs) + 1
    start = net.starts[layer] + block * rows
    return pairs[start : start + rows]


@kernel
def gather(net: Network, x: np.ndarray, rows: np.ndarray, inputs: np.ndarray) -> None:
    """Pairs of (x, x²) for a hidden layer; without one, the output reads (mean x, variance 0)."""
    for feature in range(0, net.inputs, LANES):
        block, column = divmod(feature, net.span)
        for row in range(len(rows)):
            value = load(x, (item(rows, row), feature))
            store(inputs, (block, row, column), value)
            if net.depth:
                store(inputs, (block, row, column + net.span), value * value)


@kernel
def preactivate(
    net: Network, layer: int, block: int, below: np.ndarray, masks: np.ndarray, out: np.ndarray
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
def layer_input(scratch: Scratch, layer: int) -> tuple[np.ndarray, np.ndarray]:
    """The pairs and masks that feed a layer. The output counts as layer `depth`."""
    if layer:
        return scratch.activations[layer - 1], scratch.masks[layer - 1]
    return scratch.inputs, scratch.input_masks


@kernel
def read_out(net: Network, scratch: Scratch, rows: int, moment: int) -> None:
    """The output's MEAN or VARIANCE for each row, from the means and variances of its inputs."""
    span, weights = net.span, net.weights[net.starts[net.depth] :]
    top, sums = layer_input(scratch, net.depth)[0], scratch.sums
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
        store(scratch.output, (moment, row), row_totals(sums, row * LANES, LANES) + bias)


@kernel
def forward(net: Network, scratch: Scratch, rows: int, stream: Stream, repeat: bool) -> None:
    """Pass `scratch.inputs` through to the output's mean, in `scratch.output[MEAN]`.

    A sampled first layer has the same moments for every draw. They are left in
    `scratch.signals[1]`, and `repeat` says that they are still there.
    """
    for layer in range(net.depth):
        below, masks = layer_input(scratch, layer)
        for block in range(net.blocks):
            out = scratch.activations[layer, block][:rows]
            is_kept = layer == 0 and net.depth > 1
            moments = scratch.signals[1, block][:rows] if is_kept else out
            if not (is_kept and repeat):
                preactivate(net, layer, block, below, masks, moments)
            if layer == net.depth - 1:
                integrate_relu(net.span, moments, out, scratch.signals[0, block])
            else:
                noise = scratch.noise[layer, block]
                fill_normal(noise, rows * net.span, stream, layer * net.blocks + block)
                sample_relu(net.span, moments, noise, out, scratch.masks[layer, block])
    read_out(net, scratch, rows, np.int64(MEAN))
