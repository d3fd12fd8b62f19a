"""The compiled loops that Python calls."""

from typing import NamedTuple

import numpy as np

from bnnbench.compiling.compiler import (
    FLUSH_DENORMALS,
    entry_point,
    kernel,
    swap_denormal_mode,
)
from bnnbench.compiling.simd import prefetch
from bnnbench.engines.compiled.mean_field.backward import backward
from bnnbench.engines.compiled.mean_field.forward import forward, gather, read_out
from bnnbench.engines.compiled.mean_field.layout import VARIANCE, PairedNet
from bnnbench.engines.compiled.mean_field.update import (
    Optimizer,
    noise_precision,
    transpose_weights,
    update_sigma,
    update_weights,
)
from bnnbench.engines.compiled.random import PREDICTION, TRAINING, Stream, shuffle

# The phases of a step. One thread runs them all in one call; several meet between them.
PREPARE, ACCUMULATE, UPDATE = 1, 2, 4


class MeanFieldJob(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    order: np.ndarray  # this epoch's permutation of the rows
    words: np.ndarray  # room for the shuffle's random bits
    kl_weights: np.ndarray
    batch_size: int
    particles: int
    seed: int


@kernel
def _prefetch_rows(job: MeanFieldJob, rows: np.ndarray) -> None:
    """Shuffled rows miss the cache, and waiting for them would be a fifth of a small step."""
    for row in rows:
        prefetch(job.x, (row, 0))
        prefetch(job.y, row)


@entry_point
def run_steps(
    net: PairedNet,
    optimizer: Optimizer,
    job: MeanFieldJob,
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
    tile, shards = net.tile, len(optimizer.gradients)
    for index in range(len(losses)):
        step = first_step + index
        epoch, batch = divmod(step, len(job.kl_weights))
        rows = job.order[batch * job.batch_size : (batch + 1) * job.batch_size]
        if phases & PREPARE:
            transpose_weights(net)
            if batch == 0:
                shuffle(job.order, job.words, job.seed, epoch)
        if phases & ACCUMULATE:
            scale = noise_precision(optimizer, net.span) / job.particles
            for number in range((len(rows) + tile - 1) // tile * job.particles):
                shard, start = number % shards, number // job.particles * tile
                if shard % threads != thread:
                    continue
                chosen = rows[start : start + tile]
                gather(net, job.x, chosen)
                _prefetch_rows(job, job.order[batch * job.batch_size + start + tile :][:tile])
                stream = (job.seed, TRAINING, step, number)
                forward(net, len(chosen), stream, np.bool_(False))
                misfit = backward(net, job.y, chosen, scale, optimizer.gradients[shard])
                optimizer.misfits[shard] += misfit / job.particles
        if phases & UPDATE:
            size, epsilon = adam_steps[index, 0], adam_steps[index, 1]
            for_weights, for_sigma = job.kl_weights[batch, 0], job.kl_weights[batch, 1]
            losses[index] = update_weights(net, optimizer, for_weights, size, epsilon)
            losses[index] += update_sigma(optimizer, net.span, len(rows), for_sigma, size, epsilon)
    swap_denormal_mode(mode)


@kernel
def _draw(net: PairedNet, stream: Stream, repeat: bool, out: np.ndarray) -> None:
    """Fill `out`, which is (2, rows), with the output's moments given a sample of the rest."""
    mode = swap_denormal_mode(FLUSH_DENORMALS)
    forward(net, out.shape[1], stream, repeat)
    read_out(net, out.shape[1], np.int64(VARIANCE))
    for moment in range(2):
        for row in range(out.shape[1]):
            out[moment, row] = net.output[moment, row]
    swap_denormal_mode(mode)


@entry_point
def draw_by_place(net: PairedNet, x: np.ndarray, seed: int, first: int, out: np.ndarray) -> None:
    """Fill `out[:, draw, row]`, with noise that depends on a row's number, counted from `first`."""
    for start in range(0, len(x), net.tile):
        count = min(net.tile, len(x) - start)
        for place in range(count):
            net.rows[place] = start + place
        gather(net, x, net.rows[:count])
        for draw in range(out.shape[1]):
            stream = (seed, PREDICTION, first + start, draw)
            _draw(net, stream, draw > 0, out[:, draw, start : start + count])


@entry_point
def draw_by_row(
    net: PairedNet, x: np.ndarray, seed: int, keys: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out[:, draw, row]`, with noise that depends on the row's key alone.

    A tile is then many draws of one row.
    """
    copies = net.rows[: out.shape[1]]
    for row in range(len(x)):
        for place in range(len(copies)):
            copies[place] = row
        gather(net, x, copies)
        for start in range(0, out.shape[1], net.tile):
            stream = (seed, PREDICTION, keys[row], start)
            _draw(net, stream, start > 0, out[:, start : start + net.tile, row])
