"""The compiled loop that Python calls."""

from typing import NamedTuple

import numpy as np

from bnnbench.engines.compiled.compiler import (
    FLUSH_DENORMALS,
    entry_point,
    kernel,
    swap_denormal_mode,
)
from bnnbench.engines.compiled.ensembles.layout import PITCH, TILE, Networks, Scratch
from bnnbench.engines.compiled.ensembles.passes import (
    backward,
    collect_gradients,
    differentiate_misfit,
    forward,
    update_weights,
)
from bnnbench.engines.compiled.random import BLOCK, TRAINING, Stream, shuffle, threefry
from bnnbench.engines.compiled.simd import LANES, item, shifted, signed_to_float, store


class Task(NamedTuple):
    table: np.ndarray  # each row's inputs and then its target
    order: np.ndarray  # this epoch's permutation of the rows
    offsets: np.ndarray
    batch_size: int
    drops: bool
    seed: int


@kernel
def _gather(table: np.ndarray, rows: np.ndarray, offset: int, scratch: Scratch) -> None:
    """A column at a time: so short a loop has many rows on their way from memory at once."""
    count, columns = table.shape
    starts = scratch.starts
    for slot in range(len(rows)):
        row = rows[slot] + offset
        starts[slot] = (row - count if row >= count else row) * columns
    for k in range(columns):
        out = scratch.targets if k == columns - 1 else scratch.inputs[k]
        column = shifted(table, k)
        for slot in range(len(rows)):
            out[slot] = item(column, starts[slot])


@kernel
def _fill_uniform(out: np.ndarray, rows: int, stream: Stream) -> None:
    for unit in range(len(out)):
        for row in range(0, rows, BLOCK):
            words = threefry(stream, unit, row // BLOCK)
            for i in range(BLOCK // LANES):
                uniform = signed_to_float(words[i]) * 2.0**-32 + 0.5
                store(out, unit * PITCH + row + i * LANES, uniform)


@entry_point
def run_epochs(
    nets: Networks,
    task: Task,
    scratch: Scratch,
    first_epoch: int,
    adam_steps: np.ndarray,
    losses: np.ndarray,
) -> None:
    """Add each epoch's loss to `losses`. `adam_steps` is (epoch, batch, size or ε)."""
    mode = swap_denormal_mode(FLUSH_DENORMALS)
    for index in range(len(losses)):
        epoch = first_epoch + index
        shuffle(task.order, scratch.words, task.seed, epoch)
        for batch in range(adam_steps.shape[1]):
            start = batch * task.batch_size
            stop = min(start + task.batch_size, len(task.order))
            for first in range(start, stop, TILE):
                rows = task.order[first : min(first + TILE, stop)]
                if task.drops:
                    _fill_uniform(scratch.uniforms, len(rows), (task.seed, TRAINING, epoch, first))
                for network in range(len(nets.rates)):
                    if network == 0 or task.offsets[network] != task.offsets[network - 1]:
                        _gather(task.table, rows, task.offsets[network], scratch)
                    forward(nets, network, scratch, len(rows))
                    losses[index] += differentiate_misfit(scratch, len(rows))
                    backward(nets, network, scratch, len(rows))
            for network in range(len(nets.rates)):
                collect_gradients(nets, network)
            size, epsilon = adam_steps[index, batch, 0], adam_steps[index, batch, 1]
            losses[index] += update_weights(nets, stop - start, size, epsilon)
    swap_denormal_mode(mode)
