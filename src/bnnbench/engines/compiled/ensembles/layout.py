"""Where the kernels keep their numbers.

A vector holds consecutive *rows* of a batch, so no lane is spent on padding the width. A network's
parameters are one matrix with a column for each hidden unit: a row for each input, the hidden
biases, a row of weights for each output, and last the outputs' biases.
"""

import math
from typing import NamedTuple

import numpy as np

from bnnbench.engines.compiled.compiler import aligned
from bnnbench.engines.compiled.random import BLOCK
from bnnbench.engines.compiled.simd import LANES
from bnnbench.models.networks import Network

GROUP = 5  # units computed together: ten running sums fill AVX2's registers and hide its latency
TILE = 256  # rows that pass through a network together
PITCH = TILE + LANES  # one more cache line stops a column from falling into a few cache sets


class Networks(NamedTuple):
    """The arrays up to `is_weight` are (network, row, unit)."""

    parameters: np.ndarray
    first_moment: np.ndarray
    second_moment: np.ndarray
    anchors: np.ndarray
    penalties: np.ndarray
    gradients: np.ndarray
    is_weight: np.ndarray
    sums: np.ndarray  # (network, output, input, unit): see `backward`
    rates: np.ndarray
    inputs: int
    units: int  # the width, padded to whole groups with units that never fire
    outputs: int


class Scratch(NamedTuple):
    """Room for one tile. The last dimension is the row."""

    inputs: np.ndarray  # and then a row of ones
    targets: np.ndarray
    starts: np.ndarray  # where each row is in the table
    uniforms: np.ndarray  # a unit is dropped where this is below the rate
    gates: np.ndarray  # a unit's activation over its input: 0, or 1 / (1 − rate)
    outputs: np.ndarray  # replaced by the misfit's derivatives
    weighted: np.ndarray  # the inputs times one output's derivative
    words: np.ndarray  # the shuffle's random bits


def _round_up(number: int, multiple: int) -> int:
    return math.ceil(number / multiple) * multiple


class Layout:
    def __init__(self, network: Network) -> None:
        (rows, width), (_, self.outputs) = network.shapes
        self.inputs, self.units = rows - 1, _round_up(width, GROUP)
        self.paired_inputs = _round_up(rows, 2)
        self.shape = (rows + self.outputs + 1, _round_up(self.units, LANES))
        slots = np.arange(math.prod(self.shape)).reshape(self.shape)
        self._slots = np.empty(network.weight_count, np.int64)
        first, last = network.split(self._slots)
        first[:] = slots[:rows, :width]
        last[:-1], last[-1] = slots[rows:-1, :width].T, slots[-1, : self.outputs]

    def pack(self, flat: np.ndarray) -> np.ndarray:
        packed = aligned(len(flat), *self.shape)
        packed.reshape(len(flat), -1)[:, self._slots] = flat
        return packed

    def unpack(self, packed: np.ndarray) -> np.ndarray:
        return packed.reshape(len(packed), -1).take(self._slots, axis=1)

    def sums(self, networks: int) -> np.ndarray:
        return aligned(networks, self.outputs, self.paired_inputs, self.shape[1])

    def scratch(self) -> Scratch:
        inputs = aligned(self.inputs + 1, PITCH)
        inputs[-1] = 1
        return Scratch(
            inputs,
            targets=aligned(PITCH),
            starts=np.zeros(TILE, np.int64),
            uniforms=aligned(self.units, PITCH),
            gates=aligned(self.units, PITCH),
            outputs=aligned(self.outputs, PITCH),
            weighted=aligned(self.paired_inputs, PITCH),
            words=np.zeros(BLOCK, np.uint32),
        )
