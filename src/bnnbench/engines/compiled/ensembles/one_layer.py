"""Passes through one hidden layer of ReLUs, whose weights are laid out as in `perceptron`.

The general passes pad a batch to whole blocks and a layer to whole vectors, which in a network this
small can double a step's time. Here a vector holds consecutive *rows*, and a tile holds TILE units
of those rows.
"""

import math
from typing import NamedTuple

import numpy as np

from bnnbench.compiling.compiler import HAS_AVX512, aligned, inline, kernel
from bnnbench.compiling.simd import (
    LANES,
    item,
    load,
    row_totals,
    shifted,
    signed_to_float,
    splat,
    store,
    total,
)
from bnnbench.engines.compiled.perceptron import tiles
from bnnbench.engines.compiled.perceptron.layout import PANELS, ROWS, UNITS, WEIGHTS_AT, Net
from bnnbench.engines.compiled.perceptron.tiles import TILE, add_scaled, gated, repeated
from bnnbench.engines.compiled.random import BLOCK, Stream, threefry
from bnnbench.models.networks import Network

STRIP = 256  # rows that pass through the network together
_PITCH = STRIP + LANES  # one more cache line stops a column from falling into a few cache sets
_GROUPS_A_PANEL = LANES // TILE
_INPUTS_AT_ONCE = 2 if HAS_AVX512 else 1  # their sums must stay in registers


class Strip(NamedTuple):
    """Room for STRIP rows. A group is TILE consecutive units."""

    inputs: np.ndarray  # (input, row), and then ones for the biases
    targets: np.ndarray
    uniforms: np.ndarray  # for each group, its tiles: a unit is dropped if this is below the rate
    gates: np.ndarray  # likewise: a unit's activation over its input, so 0 or 1 / (1 − rate)
    f: np.ndarray  # (block, output, row): the outputs, and then the misfit's slopes
    weighted: np.ndarray  # the inputs times one output's slopes
    sums: np.ndarray  # (two inputs, unit of a panel, lane)


def empty_strip(network: Network, drops: bool) -> Strip:
    """Allocate room for one strip, which several networks may use in turn."""
    groups, pitch = math.ceil(network.architecture.width / TILE), STRIP * TILE + LANES
    inputs = aligned(network.inputs + 1, _PITCH)
    inputs[-1] = 1
    return Strip(
        inputs,
        targets=aligned(STRIP),
        uniforms=aligned(groups * drops, pitch),
        gates=aligned(groups, pitch),
        f=aligned(STRIP // ROWS, network.outputs, ROWS),
        weighted=aligned(network.inputs + 2, _PITCH),  # they are taken in pairs
        sums=aligned(2, LANES, LANES),
    )


@inline
def gather(table: np.ndarray, rows: np.ndarray, strip: Strip) -> None:
    """Copy a column at a time: so short a loop has many rows on their way from memory at once."""
    columns = table.shape[1]
    for k in range(columns):
        out, column = strip.targets if k == columns - 1 else strip.inputs[k], shifted(table, k)
        for place in range(len(rows)):
            out[place] = item(column, rows[place] * columns)


@inline
def draw_uniforms(strip: Strip, rows: int, stream: Stream) -> None:
    """Draw the numbers that decide which units each row drops."""
    for unit in range(len(strip.uniforms) * TILE):
        for row in range(0, rows, BLOCK):
            words = threefry(stream, unit, row // BLOCK)
            for i in range(BLOCK // LANES):
                at = (unit // TILE, (row + i * LANES) * TILE + unit % TILE * LANES)
                store(strip.uniforms, at, signed_to_float(words[i]) * 2.0**-32 + 0.5)


@inline
def _forward(net: Net, weights: np.ndarray, strip: Strip, rows: int, rate: float) -> None:
    inputs, pitch = net.levels[0, UNITS], (net.levels[1, PANELS] + 1) * LANES
    outgoing, kept = shifted(weights, net.levels[1, WEIGHTS_AT]), splat(1 / (1 - rate))
    for row in range(0, rows, LANES):
        x, f = shifted(strip.inputs, row), shifted(strip.f[row // ROWS], row % ROWS)
        for output in range(net.outputs):
            store(f, output * ROWS, splat(item(outgoing, (output + 1) * pitch - LANES)))
        for group in range(len(strip.gates)):
            panel, lane = divmod(group * TILE, LANES)
            incoming = shifted(weights, panel * (inputs + 1) * LANES + lane)
            z = tiles.spread_run(incoming, inputs * LANES)
            for k in range(inputs):
                z = add_scaled(z, tiles.spread_run(incoming, k * LANES), load(x, k * _PITCH))
            if rate:
                uniforms = tiles.load_tile(strip.uniforms[group], row * TILE)
                z = gated(z, add_scaled(uniforms, repeated(splat(rate)), splat(-1)))
            tiles.store_tile(strip.gates[group], row * TILE, gated(repeated(kept), z))
            for output in range(net.outputs):
                own = tiles.spread_run(outgoing, output * pitch + group * TILE)
                share = tiles.add_products(splat(0), gated(z, z), own)
                store(f, output * ROWS, load(f, output * ROWS) + kept * share)


@kernel
def forward(net: Net, weights: np.ndarray, strip: Strip, rows: int, rate: float) -> None:
    """Fill `strip.f` and `strip.gates`."""
    if rate:
        _forward(net, weights, strip, rows, rate)
    else:  # a constant rate compiles to loops with no trace of dropout
        _forward(net, weights, strip, rows, np.float32(0))


@inline
def _sum_gated(strip: Strip, panel: int, k: int, rows: int) -> None:
    """Sum the weighted inputs from k on times each of a panel's gates, lane by lane."""
    first = panel * _GROUPS_A_PANEL
    for group in range(first, min(first + _GROUPS_A_PANEL, len(strip.gates))):
        a = b = repeated(splat(0))
        for row in range(0, rows, LANES):
            gates = tiles.load_tile(strip.gates[group], row * TILE)
            a = add_scaled(a, gates, load(strip.weighted, k * _PITCH + row))
            if _INPUTS_AT_ONCE > 1:
                b = add_scaled(b, gates, load(strip.weighted, (k + 1) * _PITCH + row))
        tiles.store_tile(strip.sums[0], (group - first) * TILE * LANES, a)
        if _INPUTS_AT_ONCE > 1:
            tiles.store_tile(strip.sums[1], (group - first) * TILE * LANES, b)


@kernel
def backward(net: Net, weights: np.ndarray, strip: Strip, rows: int, out: np.ndarray) -> None:
    """Add the weights' gradient to `out`, from the misfit's slopes e in `strip.f`.

    A ReLU's output is its gate times its input. So the sums S_ku = Σ_rows e x_k gate_u give both
    layers' gradients: ∂/∂w_ku = v_u S_ku for the incoming weights, and ∂/∂v_u = Σ_k w_ku S_ku.
    """
    terms, panels = len(strip.inputs), net.levels[1, PANELS]
    for output in range(net.outputs):
        start, by_bias = net.levels[1, WEIGHTS_AT] + output * (panels + 1) * LANES, splat(0)
        for row in range(0, rows, LANES):
            slopes = load(strip.f, (row // ROWS, output, row % ROWS))
            by_bias += slopes
            for at in range(row, terms * _PITCH, _PITCH):
                store(strip.weighted, at, slopes * load(strip.inputs, at))
        out[np.uint64(start + panels * LANES)] += total(by_bias)
        for panel in range(panels):
            outgoing, by_outgoing = load(weights, start + panel * LANES), splat(0)
            for k in range(terms):
                if k % _INPUTS_AT_ONCE == 0:
                    _sum_gated(strip, panel, k, rows)
                sums = row_totals(strip.sums[k % _INPUTS_AT_ONCE], 0, LANES)
                at = (panel * terms + k) * LANES
                store(out, at, load(out, at) + outgoing * sums)
                by_outgoing += load(weights, at) * sums
            store(out, start + panel * LANES, load(out, start + panel * LANES) + by_outgoing)
