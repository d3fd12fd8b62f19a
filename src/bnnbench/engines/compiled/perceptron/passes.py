"""One block of rows, forwards through a perceptron and backwards."""

import math

import numpy as np

from bnnbench.compiling.compiler import entry_point, inline, kernel
from bnnbench.compiling.simd import (
    LANES,
    item,
    load,
    row_totals,
    shifted,
    splat,
    store,
    total,
    where,
)
from bnnbench.compiling.special import clip, exp, normal_tail
from bnnbench.engines.compiled.perceptron.layout import (
    ACTIVATIONS_AT,
    MASKS_AT,
    PANEL,
    PANELS,
    ROWS,
    TRANSPOSED_AT,
    UNITS,
    WEIGHTS_AT,
    Net,
    Rows,
)
from bnnbench.engines.compiled.perceptron.products import (
    AS_IT_IS,
    GATED,
    RECTIFIED,
    add_gradients,
    multiply,
)
from bnnbench.engines.compiled.perceptron.tiles import (
    TILE,
    add_products,
    add_scaled,
    gated,
    load_tile,
    repeated,
    spread_run,
    store_tile,
)
from bnnbench.models.networks import ACTIVATIONS

_RELU, _ERF, _TANH, _SIGMOID, _GELU = map(
    [*ACTIVATIONS].index, ("relu", "erf", "tanh", "sigmoid", "gelu")
)
_ROOT_2 = math.sqrt(2)


@entry_point
def gather(x: np.ndarray, y: np.ndarray, order: np.ndarray, rows: Rows) -> None:
    """Lay out the rows that `order` names."""
    for place in range(len(order)):
        block, at = place // ROWS, place % ROWS * LANES
        rows.y[place] = y[order[place]]
        for k in range(x.shape[1]):
            rows.x[block, k // LANES * PANEL + at + k % LANES] = x[order[place], k]


@kernel
def _activate(kind: int, values: np.ndarray, slopes: np.ndarray, count: int) -> None:
    """Apply a smooth activation in place. Each is made of the normal or the logistic function."""
    for at in range(0, count, LANES):
        z = load(values, at)
        if kind == _ERF or kind == _GELU:  # noqa: SIM109
            scaled = z * (_ROOT_2 if kind == _ERF else 1.0)
            rise, tail = normal_tail(where(scaled > 0, scaled, 0 - scaled))
            gate = where(z > 0, 1 - tail, tail)
        else:
            gate = 1 / (1 + exp(clip(z * (-2.0 if kind == _TANH else -1.0), -80, 80)))
            rise = gate * (1 - gate)
        if kind == _ERF or kind == _TANH:  # noqa: SIM109
            gate, rise = 2 * gate - 1, rise * (2 * _ROOT_2 if kind == _ERF else 4.0)
        elif kind != _SIGMOID:
            gate, rise = z * gate, gate + z * rise
        store(values, at, gate)
        store(slopes, at, rise)


@kernel
def _drop(
    is_relu: bool, values: np.ndarray, slopes: np.ndarray, kept: np.ndarray, count: int
) -> None:
    """Apply dropout. The masks still name dropped units, which costs time but changes no sum."""
    for at in range(0, count, LANES):
        factor = load(kept, at)
        store(values, at, load(values, at) * factor)
        store(slopes, at, factor if is_relu else load(slopes, at) * factor)


@inline
def forward(net: Net, x: np.ndarray) -> None:
    """Compute a block's outputs, `net.f`, from its inputs."""
    levels, is_relu, given = net.levels, net.activation == _RELU, x
    last = len(levels) - 1
    for level in range(last):
        at, panels = levels[level + 1, ACTIVATIONS_AT], levels[level + 1, PANELS]
        out = shifted(net.activations, at)
        multiply(
            given,
            shifted(net.masks, levels[level, MASKS_AT]),
            levels[level, UNITS],
            shifted(net.weights, levels[level, WEIGHTS_AT]),
            panels,
            out,
            shifted(net.masks, levels[level + 1, MASKS_AT]),
            RECTIFIED if is_relu else AS_IT_IS,
        )
        if not is_relu:
            _activate(net.activation, out, shifted(net.slopes, at), panels * PANEL)
        if len(net.kept):
            _drop(is_relu, out, shifted(net.slopes, at), shifted(net.kept, at), panels * PANEL)
        given = out
    panels = levels[last, PANELS]
    for output in range(net.outputs):
        weights = shifted(net.weights, levels[last, WEIGHTS_AT] + output * (panels + 1) * LANES)
        for at in range(0, PANEL, TILE * LANES):
            sums = repeated(splat(0))
            for panel in range(panels):
                h = load_tile(given, panel * PANEL + at)
                sums = add_scaled(sums, h, load(weights, panel * LANES))
            store_tile(net.partial_sums, at, sums)
        bias = item(weights, panels * LANES)
        for row in range(0, ROWS, LANES):
            totals = row_totals(net.partial_sums, row * LANES, LANES)
            store(net.f, output * ROWS + row, totals + bias)


@inline
def _leave_outputs(net: Net, given: np.ndarray) -> None:
    """Add the output layer's gradient, and pass ∂U/∂activations down to any level below it."""
    last = len(net.levels) - 1
    start, panels = net.levels[last, WEIGHTS_AT], net.levels[last, PANELS]
    pitch = (panels + 1) * LANES
    for output in range(net.outputs):
        sums = splat(0)
        for row in range(0, ROWS, LANES):
            sums += load(net.f, output * ROWS + row)
        net.gradients[np.uint64(start + output * pitch + panels * LANES)] += total(sums)
    for panel in range(panels):
        for row in range(0, ROWS, TILE):
            h, deltas = load_tile(given, panel * PANEL + row * LANES), repeated(splat(0))
            for output in range(net.outputs):
                at = start + output * pitch + panel * LANES
                errors = spread_run(net.f, output * ROWS + row)
                share = add_products(splat(0), errors, h)  # apart, so that tiles do not queue
                store(net.gradients, at, load(net.gradients, at) + share)
                deltas = add_scaled(deltas, errors, load(net.weights, at))
            if last:
                deltas = gated(deltas, h) if net.activation == _RELU else deltas
                store_tile(given, panel * PANEL + row * LANES, deltas)


@inline
def backward(net: Net, x: np.ndarray) -> None:
    """Add a block's share to `net.gradients`, given ∂U/∂outputs in `net.f`."""
    levels, is_relu = net.levels, net.activation == _RELU
    last = len(levels) - 1
    deltas = shifted(net.activations, levels[last, ACTIVATIONS_AT]) if last else x
    _leave_outputs(net, deltas)
    for level in range(last - 1, -1, -1):
        panels = levels[level + 1, PANELS]
        if not is_relu or len(net.kept):
            slopes = shifted(net.slopes, levels[level + 1, ACTIVATIONS_AT])
            for at in range(0, panels * PANEL, LANES):
                store(deltas, at, load(deltas, at) * load(slopes, at))
        given = shifted(net.activations, levels[level, ACTIVATIONS_AT]) if level else x
        live = shifted(net.masks, levels[level, MASKS_AT])
        gradients = shifted(net.gradients, levels[level, WEIGHTS_AT])
        add_gradients(given, live, levels[level, UNITS], deltas, panels, gradients)
        if level:
            multiply(
                deltas,
                shifted(net.masks, levels[level + 1, MASKS_AT]),
                levels[level + 1, UNITS],
                shifted(net.weights, levels[level, TRANSPOSED_AT]),
                levels[level, PANELS],
                given,
                live,
                GATED if is_relu else AS_IT_IS,
            )
        deltas = given
