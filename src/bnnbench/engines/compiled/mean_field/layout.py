"""Where the kernels keep their numbers.

Local reparameterisation needs every matrix product twice, once for means and once for variances.
So each matrix is stored as *pairs*: it is cut into blocks of `span` columns, and a row of a block
holds `span` first values (mean, h, ∂/∂mean) followed by `span` second ones (variance, h²,
∂/∂variance). A sampled layer leaves its h² unwritten, for the products to compute. Every layer is
padded to the whole blocks of the widest, with units that never fire.

All parameters are the rows of one such array: each hidden layer block by block, with the biases
after each block's weights; then the output's weights, one row a block; its bias; and σ.
"""

import math
from typing import NamedTuple

import numpy as np

from bnnbench.compiling.compiler import aligned
from bnnbench.compiling.simd import LANES
from bnnbench.engines.compiled.random import BLOCK
from bnnbench.models.networks import Network

SPANS = (16, 32, 64)
# One more cache line in the widest rows stops a column from falling into a few cache sets.
PITCHES = {16: 32, 32: 64, 64: 128 + LANES}
MASK_BITS = 64
OUTPUT_BIAS, SIGMA = -2, -1  # rows of the parameter array
MEAN, VARIANCE = 0, 1  # rows of the output


class PairedNet(NamedTuple):
    """A network's weights, and room for one tile of rows to pass through it."""

    inputs: int
    depth: int
    span: int
    blocks: int  # of a hidden layer; of the inputs, if there is none
    tile: int  # the rows that pass through it together
    starts: np.ndarray  # each layer's first row
    slots: np.ndarray  # where the engines' common parameters lie in pairs, as flat indices
    weights: np.ndarray  # pairs of (mean, variance)
    transposed: np.ndarray  # the hidden layers after the first, for the backward pass
    rows: np.ndarray  # the tile's row numbers, when predicting
    x: np.ndarray  # (block, row) pairs
    input_masks: np.ndarray
    activations: np.ndarray  # (layer, block, row) pairs
    masks: np.ndarray  # (layer, block, row): one bit for each unit that fired
    unit_masks: np.ndarray  # (block, group of MASK_BITS rows, unit): the same bits by unit
    noise: np.ndarray  # (layer, block): ε, then ∂ pre-activation / ∂ variance
    signals: np.ndarray  # two (block, row) buffers that the backward pass alternates between
    zeros: np.ndarray
    sums: np.ndarray  # one moment of the output for each row, still spread over lanes
    output: np.ndarray  # the output's mean and variance for each row


def pad_inputs(x: np.ndarray) -> np.ndarray:
    """Return the rows in float32, each filled up to whole vectors by zeros."""
    padded = aligned(len(x), math.ceil(x.shape[1] / LANES) * LANES)
    padded[:, : x.shape[1]] = x
    return padded


def make_paired_net(network: Network) -> PairedNet:
    """Lay out a network, whose weights are zero until `set_weights` has run."""
    inputs, depth = network.inputs, network.architecture.depth
    width = network.architecture.width or inputs
    span = next((span for span in SPANS if span >= width), SPANS[-1])
    pitch, blocks = PITCHES[span], math.ceil(width / span)
    # Narrow networks stay in the first-level cache. Wide ones reuse each block of weights, and a
    # linear one makes fewer calls.
    tile = MASK_BITS if blocks == 1 and depth else 4 * MASK_BITS

    starts, slots = [0], []
    *hidden, (last_rows, _) = network.shapes
    for layer, (rows, units) in enumerate(hidden):
        block, column = np.divmod(np.arange(units), span)
        bias = blocks * span if layer else inputs
        row = np.append(np.arange(rows - 1), bias)[:, None] + starts[-1] + block * (bias + 1)
        slots.append((row * pitch + column).ravel())
        starts.append(starts[-1] + blocks * (bias + 1))
    weights = aligned(starts[-1] + blocks + 2, pitch)
    block, column = np.divmod(np.arange(last_rows - 1), span)
    slots.append((starts[-1] + block) * pitch + column)
    slots.append((len(weights) + np.array([OUTPUT_BIAS, SIGMA])) * pitch)
    features = [min(span, inputs - first) for first in range(0, inputs, span)]
    input_masks = np.array([[(1 << count) - 1] * tile for count in features], np.uint64)
    return PairedNet(
        inputs,
        depth,
        span,
        blocks,
        tile,
        starts=np.array(starts),
        slots=np.concatenate(slots) + np.array([[0], [span]]),
        weights=weights,
        transposed=aligned(max(depth - 1, 0), blocks, blocks * span, pitch),
        rows=np.zeros(tile, np.int64),
        x=aligned(len(features), tile, pitch),
        input_masks=input_masks.view(np.int64),
        activations=aligned(depth, blocks, tile, pitch),
        masks=np.zeros((depth, blocks, tile), np.int64),
        unit_masks=np.zeros((max(blocks, len(features)), tile // MASK_BITS, MASK_BITS), np.int64),
        noise=aligned(depth, blocks, tile * span + BLOCK),
        signals=aligned(2, blocks, tile, pitch),
        zeros=aligned(1, pitch),
        sums=aligned(tile, LANES),
        output=aligned(2, tile),
    )


def as_pairs(net: PairedNet, values: np.ndarray) -> np.ndarray:
    """Lay out the engines' common parameter array like `net.weights`."""
    pairs = aligned(*net.weights.shape)
    pairs.reshape(-1)[net.slots] = values
    return pairs
