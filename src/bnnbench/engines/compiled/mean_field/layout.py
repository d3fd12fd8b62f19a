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

from bnnbench.core.specs import Architecture
from bnnbench.engines.compiled.compiler import aligned
from bnnbench.engines.compiled.random import BLOCK
from bnnbench.engines.compiled.simd import LANES

SPANS = (16, 32, 64)
# One more cache line in the widest rows stops a column from falling into a few cache sets.
PITCHES = {16: 32, 32: 64, 64: 128 + LANES}
MASK_BITS = 64
OUTPUT_BIAS, SIGMA = -2, -1  # rows of the parameter array
MEAN, VARIANCE = 0, 1  # rows of the output


class Network(NamedTuple):
    inputs: int
    depth: int
    span: int
    blocks: int  # of a hidden layer; of the inputs, if there is none
    starts: np.ndarray  # each layer's first row
    weights: np.ndarray  # pairs of (mean, variance)
    transposed: np.ndarray  # the hidden layers after the first, for the backward pass


class Scratch(NamedTuple):
    """Room for one tile of rows to pass through the network."""

    inputs: np.ndarray  # (block, row) pairs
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
    """In float32, with each row filled up to whole vectors by zeros."""
    padded = aligned(len(x), math.ceil(x.shape[1] / LANES) * LANES)
    padded[:, : x.shape[1]] = x
    return padded


class Layout:
    """Converts between the engines' common parameter array and pairs."""

    def __init__(self, architecture: Architecture, inputs: int) -> None:
        self.inputs, self.depth = inputs, architecture.depth
        width = architecture.width or inputs
        self.span = next((span for span in SPANS if span >= width), SPANS[-1])
        self.pitch = PITCHES[self.span]
        self.blocks = math.ceil(width / self.span)
        # Narrow networks stay in the first-level cache. Wide ones reuse each block of weights, and
        # a linear one makes fewer calls.
        self.tile = MASK_BITS if self.blocks == 1 and self.depth else 4 * MASK_BITS

        starts, slots = [0], []
        *hidden, (last_rows, _) = architecture.layer_shapes(inputs)
        for layer, (rows, units) in enumerate(hidden):
            block, column = np.divmod(np.arange(units), self.span)
            bias = self.blocks * self.span if layer else inputs
            row = np.append(np.arange(rows - 1), bias)[:, None] + starts[-1] + block * (bias + 1)
            slots.append((row * self.pitch + column).ravel())
            starts.append(starts[-1] + self.blocks * (bias + 1))
        self.rows = starts[-1] + self.blocks + 2
        block, column = np.divmod(np.arange(last_rows - 1), self.span)
        slots.append((starts[-1] + block) * self.pitch + column)
        slots.append((self.rows + np.array([OUTPUT_BIAS, SIGMA])) * self.pitch)
        self._starts = np.array(starts)
        self._slots = np.concatenate(slots) + np.array([[0], [self.span]])

    def pack(self, values: np.ndarray) -> np.ndarray:
        pairs = aligned(self.rows, self.pitch)
        pairs.reshape(-1)[self._slots] = values
        return pairs

    def unpack(self, pairs: np.ndarray) -> np.ndarray:
        return pairs.reshape(-1)[self._slots]

    def network(self) -> Network:
        width = self.blocks * self.span
        transposed = aligned(max(self.depth - 1, 0), self.blocks, width, self.pitch)
        weights = aligned(self.rows, self.pitch)
        return Network(
            self.inputs, self.depth, self.span, self.blocks, self._starts, weights, transposed
        )

    def scratch(self) -> Scratch:
        features = [min(self.span, self.inputs - i) for i in range(0, self.inputs, self.span)]
        input_masks = np.array([[(1 << count) - 1] * self.tile for count in features], np.uint64)
        sources = max(self.blocks, len(features))
        return Scratch(
            inputs=aligned(len(features), self.tile, self.pitch),
            input_masks=input_masks.view(np.int64),
            activations=aligned(self.depth, self.blocks, self.tile, self.pitch),
            masks=np.zeros((self.depth, self.blocks, self.tile), np.int64),
            unit_masks=np.zeros((sources, self.tile // MASK_BITS, MASK_BITS), np.int64),
            noise=aligned(self.depth, self.blocks, self.tile * self.span + BLOCK),
            signals=aligned(2, self.blocks, self.tile, self.pitch),
            zeros=aligned(1, self.pitch),
            sums=aligned(self.tile, LANES),
            output=aligned(2, self.tile),
        )
