"""The compiled loop that Python calls: each batch forwards and backwards, and then Adam."""

from typing import NamedTuple

import numpy as np

from bnnbench.compiling.compiler import (
    FLUSH_DENORMALS,
    entry_point,
    inline,
    kernel,
    swap_denormal_mode,
)
from bnnbench.compiling.simd import LANES, load, signed_to_float, splat, store, total, where
from bnnbench.engines.compiled.adam import adam_step
from bnnbench.engines.compiled.ensembles import one_layer
from bnnbench.engines.compiled.ensembles.one_layer import STRIP, Strip
from bnnbench.engines.compiled.perceptron.layout import ROWS, Net, Rows
from bnnbench.engines.compiled.perceptron.misfit import CompiledLikelihood, misfit
from bnnbench.engines.compiled.perceptron.passes import backward, forward, gather
from bnnbench.engines.compiled.random import BLOCK, TRAINING, Stream, shuffle, threefry
from bnnbench.engines.ensembles.problem import ADAM_BETAS

Batch = tuple[int, int, int]  # its epoch, and where it starts and stops in that epoch's order


class Members(NamedTuple):
    """The networks' state, one row a network. The first six arrays are like `Net.weights`."""

    parameters: np.ndarray
    first_moment: np.ndarray
    second_moment: np.ndarray
    gradients: np.ndarray
    anchors: np.ndarray
    penalties: np.ndarray
    rates: np.ndarray
    offsets: np.ndarray


class EnsembleJob(NamedTuple):
    """The inputs that all of an ensemble's networks share."""

    table: np.ndarray  # each row's inputs and then its target
    likelihood: CompiledLikelihood
    batch_size: int
    seed: int
    is_weight: np.ndarray  # laid out like `Net.gradients`
    transposes: np.ndarray  # those of `Net.slots` whose two places differ
    order: np.ndarray  # this epoch's permutation of the rows
    words: np.ndarray  # room for the shuffle's random bits
    rows: np.ndarray  # room for some of that order, with one network's offset


@inline
def _shift_rows(job: EnsembleJob, first: int, count: int, offset: int) -> None:
    for place in range(count):
        row = job.order[np.uint64(first + place)] + offset
        job.rows[place] = row - len(job.order) if row >= len(job.order) else row


@kernel
def _draw_kept(kept: np.ndarray, rate: float, stream: Stream) -> None:
    for at in range(0, len(kept), BLOCK):
        words = threefry(stream, np.int64(0), at // BLOCK)
        for i in range(BLOCK // LANES):
            uniform = signed_to_float(words[i]) * 2.0**-32 + 0.5
            store(kept, at + i * LANES, where(rate > uniform, 0, 1 / (1 - rate)))


@inline
def _in_blocks(net: Net, member: Members, job: EnsembleJob, block: Rows, batch: Batch) -> float:
    """Add a batch's gradient for one network of any kind, and return the misfit."""
    (epoch, start, stop), loss = batch, 0.0
    for i in range(len(job.transposes)):
        net.weights[job.transposes[i, 1]] = net.weights[job.transposes[i, 0]]
    for first in range(start, stop, ROWS):
        count = min(ROWS, stop - first)
        _shift_rows(job, first, count, member.offsets[0])
        gather(job.table[:, :-1], job.table[:, -1], job.rows[:count], block)
        _draw_kept(net.kept, member.rates[0], (job.seed, TRAINING, epoch, first))
        forward(net, block.x[0])
        loss += misfit(job.likelihood, net.f, block.y, count, np.int64(0))
        backward(net, block.x[0])
    return loss


@inline
def _in_strips(net: Net, members: Members, job: EnsembleJob, strip: Strip, batch: Batch) -> float:
    """Add a batch's gradients for networks of one hidden layer of ReLUs, and return the misfit."""
    (epoch, start, stop), loss = batch, 0.0
    for first in range(start, stop, STRIP):
        count = min(STRIP, stop - first)
        one_layer.draw_uniforms(strip, count, (job.seed, TRAINING, epoch, first))
        for i in range(len(members.offsets)):
            if i == 0 or members.offsets[i] != members.offsets[i - 1]:
                _shift_rows(job, first, count, members.offsets[i])
                one_layer.gather(job.table, job.rows[:count], strip)
            one_layer.forward(net, members.parameters[i], strip, count, members.rates[i])
            for row in range(0, count, ROWS):
                f, y = strip.f[row // ROWS], strip.targets[row:]
                loss += misfit(job.likelihood, f, y, count - row, np.int64(0))
            one_layer.backward(net, members.parameters[i], strip, count, members.gradients[i])
    return loss


@kernel
def _update(members: Members, is_weight: np.ndarray, rows: int, factors: np.ndarray) -> float:
    """Take one step, and clear the gradients. Returns the batch's penalty before the step."""
    penalty, size, epsilon = splat(0), factors[0], factors[1]
    for start in range(0, members.parameters.size, members.parameters.shape[1]):
        for at in range(start, start + len(is_weight), LANES):
            distance = load(members.parameters, at) - load(members.anchors, at)
            pull = rows * load(members.penalties, at) * distance
            penalty += pull * distance
            gradient = load(is_weight, at - start) * load(members.gradients, at) + 2 * pull
            adam_step(members, at, gradient, size, epsilon, ADAM_BETAS)
            store(members.gradients, at, splat(0))
    return total(penalty)


@entry_point
def run_epochs(
    net: Net,
    members: Members,
    job: EnsembleJob,
    block: Rows | None,
    strip: Strip | None,
    first_epoch: int,
    adam_steps: np.ndarray,
    losses: np.ndarray,
) -> None:
    """Add each epoch's loss to `losses`.

    Give either a block or a strip. The passes that the other would use are then not compiled. With
    a block, `members` is one network, whose parameters and gradients are those of `net`.
    """
    mode = swap_denormal_mode(FLUSH_DENORMALS)
    for index in range(len(losses)):
        shuffle(job.order, job.words, job.seed, first_epoch + index)
        for step in range(adam_steps.shape[1]):
            start, stop = step * job.batch_size, min((step + 1) * job.batch_size, len(job.order))
            batch = (first_epoch + index, start, stop)
            if block is not None:
                losses[index] += _in_blocks(net, members, job, block, batch)
            if strip is not None:
                losses[index] += _in_strips(net, members, job, strip, batch)
            losses[index] += _update(members, job.is_weight, stop - start, adam_steps[index, step])
    swap_denormal_mode(mode)
