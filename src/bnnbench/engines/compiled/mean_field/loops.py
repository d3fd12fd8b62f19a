"""The compiled loops that Python calls."""

from typing import NamedTuple

import numpy as np

from bnnbench.engines.compiled.compiler import (
    FLUSH_DENORMALS,
    entry_point,
    kernel,
    swap_denormal_mode,
)
from bnnbench.engines.compiled.mean_field.backward import backward
from bnnbench.engines.compiled.mean_field.forward import forward, gather, read_out
from bnnbench.engines.compiled.mean_field.layout import VARIANCE, Network, Scratch
from bnnbench.engines.compiled.mean_field.update import (
    Optimizer,
    noise_precision,
    transpose_weights,
    update_sigma,
    update_weights,
)
from bnnbench.engines.compiled.random import PREDICTION, TRAINING, shuffle
from bnnbench.engines.compiled.simd import prefetch

# The phases of a step. One thread runs them all in one call; several meet between them.
PREPARE, ACCUMULATE, UPDATE = 1, 2, 4


class Task(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    order: np.ndarray  # this epoch's permutation of the rows
    words: np.ndarray  # room for the shuffle's random bits
    kl_weights: np.ndarray
    batch_size: int
    particles: int
    seed: int


@kernel
def _prefetch_rows(task: Task, rows: np.ndarray) -> None:
    """Shuffled rows miss the cache, which is a fifth of a small network's step if left to wait."""
    for row in rows:
        prefetch(task.x, (row, 0))
        prefetch(task.y, row)


@entry_point
def run_steps(
    net: Network,
    optimizer: Optimizer,
    task: Task,
    scratch: Scratch,
    first_step: int,
    adam_steps: np.ndarray,
    losses: np.ndarray,
    phases: int,
    thread: int,
    threads: int,
) -> None:
    """Run some phases of `len(losses)` steps.

    A step has one pass for each tile of its rows and each particle. Passes are dealt out to a
    fixed number of shards and shards to threads, so the sums do not depend on the threads.
    """
    mode = swap_denormal_mode(FLUSH_DENORMALS)
    tile, shards = scratch.output.shape[1], len(optimizer.gradients)
    for index in range(len(losses)):
        step = first_step + index
        epoch, batch = divmod(step, len(task.kl_weights))
        rows = task.order[batch * task.batch_size : (batch + 1) * task.batch_size]
        if phases & PREPARE:
            transpose_weights(net)
            if batch == 0:
                shuffle(task.order, task.words, task.seed, epoch)
        if phases & ACCUMULATE:
            scale = noise_precision(optimizer, net.span) / task.particles
            for number in range((len(rows) + tile - 1) // tile * task.particles):
                shard, start = number % shards, number // task.particles * tile
                if shard % threads != thread:
                    continue
                chosen = rows[start : start + tile]
                gather(net, task.x, chosen, scratch.inputs)
                _prefetch_rows(task, task.order[batch * task.batch_size + start + tile :][:tile])
                stream = (task.seed, TRAINING, step, number)
                forward(net, scratch, len(chosen), stream, np.bool_(False))
                misfit = backward(net, scratch, task.y, chosen, scale, optimizer.gradients[shard])
                optimizer.misfits[shard] += misfit / task.particles
        if phases & UPDATE:
            size, epsilon = adam_steps[index, 0], adam_steps[index, 1]
            for_weights, for_sigma = task.kl_weights[batch, 0], task.kl_weights[batch, 1]
            losses[index] = update_weights(net, optimizer, for_weights, size, epsilon)
            losses[index] += update_sigma(optimizer, net.span, len(rows), for_sigma, size, epsilon)
    swap_denormal_mode(mode)


@entry_point
def draw_outputs(
    net: Network,
    scratch: Scratch,
    x: np.ndarray,
    rows: np.ndarray,
    seed: int,
    first_row: int,
    out: np.ndarray,
) -> None:
    """Fill `out[:, draw, row]` with the output's mean and variance given the sampled layers."""
    mode = swap_denormal_mode(FLUSH_DENORMALS)
    tile = scratch.output.shape[1]
    for start in range(0, len(rows), tile):
        chosen = rows[start : start + tile]
        gather(net, x, chosen, scratch.inputs)
        for draw in range(out.shape[1]):
            stream = (seed, PREDICTION, first_row + start, draw)
            forward(net, scratch, len(chosen), stream, draw > 0)
            read_out(net, scratch, len(chosen), np.int64(VARIANCE))
            for moment in range(2):
                source, target = scratch.output[moment], out[moment, draw][start:]
                for row in range(len(chosen)):
                    target[row] = source[row]
    swap_denormal_mode(mode)


@entry_point
def draw_by_row(
    net: Network,
    scratch: Scratch,
    x: np.ndarray,
    keys: np.ndarray,
    seed: int,
    copies: np.ndarray,
    out: np.ndarray,
) -> None:
    """Likewise for `out[:, row, draw]`, but with noise that depends on the row's key alone.

    A tile is many draws of one row. `copies` is room for that row's number in each place.
    """
    mode = swap_denormal_mode(FLUSH_DENORMALS)
    for row in range(len(keys)):
        for place in range(len(copies)):
            copies[place] = row
        gather(net, x, copies, scratch.inputs)
        for start in range(0, out.shape[2], len(copies)):
            count = min(len(copies), out.shape[2] - start)
            forward(net, scratch, count, (seed, PREDICTION, keys[row], start), start > 0)
            read_out(net, scratch, count, np.int64(VARIANCE))
            for moment in range(2):
                source, target = scratch.output[moment], out[moment, row][start:]
                for draw in range(count):
                    target[draw] = source[draw]
    swap_denormal_mode(mode)
