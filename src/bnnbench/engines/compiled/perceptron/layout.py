"""Where the kernels find rows, weights and activations.

Rows go through the network in blocks of ROWS, forwards and then backwards while they are in the
first-level cache. Units are grouped in panels of LANES, and padded with zeros. A block of inputs or
activations is (panel, row, lane), and a layer's weights are (panel, fan-in + 1, lane), with the
biases last. The output layer is too narrow for that, and has one padded vector for each output.

A level is the inputs, or one hidden layer's activations.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bnnbench.compiling.compiler import aligned
from bnnbench.compiling.simd import LANES
from bnnbench.engines.compiled.perceptron.tiles import TILE
from bnnbench.models.networks import ACTIVATIONS, Network

ROWS = 64
TILES = ROWS // TILE
PANEL = ROWS * LANES  # the floats in one panel of a block
WORD = 64  # the units in one mask
# The columns of `Net.levels`. The last four are offsets, and the weights are those leaving a level.
UNITS, PANELS, ACTIVATIONS_AT, MASKS_AT, WEIGHTS_AT, TRANSPOSED_AT = range(6)


class Net(NamedTuple):
    activation: int  # an index into ACTIVATIONS
    outputs: int
    levels: np.ndarray
    slots: np.ndarray  # each weight's two places in `weights`, which may be the same
    weights: np.ndarray  # then the transposes, for the backward pass
    gradients: np.ndarray  # laid out as the first part of that
    activations: np.ndarray  # the backward pass turns them into ∂U/∂sums
    slopes: np.ndarray  # of the activations; ReLUs have them only under dropout
    kept: np.ndarray  # what dropout multiplies each activation by; empty without dropout
    masks: np.ndarray  # for each level, (word, tile): the units that are not 0 in all of its rows
    partial_sums: np.ndarray  # of an output, as (row, lane)
    f: np.ndarray  # (output, row): the outputs, and then ∂U/∂outputs


class Rows(NamedTuple):
    x: np.ndarray  # (block, all of its inputs)
    y: np.ndarray
    size: int  # without the padding


def _panels(units: int) -> int:
    return math.ceil(units / LANES)


def _places(terms: int, units: int) -> np.ndarray:
    """Return where each entry of a (terms + 1, units) matrix lies in its panels."""
    panel, lane = np.divmod(np.arange(units), LANES)
    return (panel * (terms + 1) + np.arange(terms + 1)[:, None]) * LANES + lane


def _all_units(units: int) -> np.ndarray:
    words = [2 ** min(units - first, WORD) - 1 for first in range(0, units, WORD)]
    return np.repeat(np.array(words, np.uint64).view(np.int64), TILES)


def _offsets(sizes: list[int]) -> np.ndarray:
    return np.cumsum([0, *sizes])


def make_net(network: Network, drops: bool = False) -> Net:
    """Allocate room for one network, which several may use in turn."""
    units = [network.inputs, *network.architecture.hidden]
    panels, masks = [_panels(each) for each in units], [_all_units(each) for each in units]
    hidden, pitch = list(pairwise(units)), (panels[-1] + 1) * LANES
    weights_at = _offsets(
        [*(_panels(m) * (n + 1) * LANES for n, m in hidden), network.outputs * pitch]
    )
    transposes = [_panels(n) * (m + 1) * LANES * (i > 0) for i, (n, m) in enumerate(hidden)]
    transposed_at = weights_at[-1] + _offsets(transposes)
    slots = []
    for index, (n, m) in enumerate(hidden):
        both = np.stack([weights_at[index] + _places(n, m)] * 2, axis=-1)
        if index:
            both[:-1, :, 1] = transposed_at[index] + _places(m, n)[:-1].T
        slots.append(both.reshape(-1, 2))
    last = np.append(np.arange(units[-1]), pitch - LANES)[:, None]
    last = weights_at[-2] + last + pitch * np.arange(network.outputs)
    slots.append(np.stack([last.ravel()] * 2, axis=-1))
    activations_at = _offsets([0, *(PANEL * each for each in panels[1:])])
    columns = (activations_at[:-1], _offsets([len(m) for m in masks])[:-1], weights_at[:-1])
    return Net(
        activation=[*ACTIVATIONS].index(network.activation),
        outputs=network.outputs,
        levels=np.column_stack([units, panels, *columns, transposed_at]),
        slots=np.concatenate(slots).astype(np.uint32),
        weights=aligned(transposed_at[-1]),
        gradients=aligned(weights_at[-1]),
        activations=aligned(activations_at[-1]),
        slopes=aligned(activations_at[-1]),
        kept=aligned(activations_at[-1] * drops),
        masks=np.concatenate(masks),
        partial_sums=aligned(PANEL),
        f=aligned(network.outputs * ROWS),
    )


def empty_rows(count: int, inputs: int) -> Rows:
    """Allocate whole blocks of zeros, for `gather` to fill."""
    blocks = math.ceil(count / ROWS)
    return Rows(aligned(blocks, _panels(inputs) * PANEL), aligned(blocks * ROWS), count)
