"""Ensembles of any perceptron. Each network runs its epochs alone, and so stays in cache."""

from typing import NamedTuple

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.engines.compiled.compiler import (
    FLUSH_DENORMALS,
    aligned,
    entry_point,
    kernel,
    swap_denormal_mode,
)
from bnnbench.engines.compiled.ensembles.passes import update_weights
from bnnbench.engines.compiled.perceptron.layout import ROWS, Net, Rows, empty_rows, make_net
from bnnbench.engines.compiled.perceptron.misfit import (
    CompiledLikelihood,
    compiled_likelihood,
    misfit,
)
from bnnbench.engines.compiled.perceptron.passes import backward, forward, gather
from bnnbench.engines.compiled.random import BLOCK, TRAINING, Stream, shuffle, threefry
from bnnbench.engines.compiled.simd import LANES, signed_to_float, store, where
from bnnbench.engines.ensembles.problem import Problem
from bnnbench.engines.schedule import ADAM_STATE
from bnnbench.models.likelihoods.base import UNIT_SIGMA


class Member(NamedTuple):
    """What `update_weights` reads, laid out as `Net.gradients`, and one network's settings."""

    parameters: np.ndarray
    first_moment: np.ndarray
    second_moment: np.ndarray
    anchors: np.ndarray
    penalties: np.ndarray
    gradients: np.ndarray
    is_weight: np.ndarray
    rate: float
    offset: int


class Job(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    likelihood: CompiledLikelihood
    batch_size: int
    seed: int
    transposes: np.ndarray  # those of `Net.slots` whose two places differ
    order: np.ndarray  # of the rows, for this epoch and network
    words: np.ndarray  # the shuffle's random bits
    block: Rows


@kernel
def _draw_kept(kept: np.ndarray, rate: float, stream: Stream) -> None:
    for at in range(0, len(kept), BLOCK):
        words = threefry(stream, np.int64(0), at // BLOCK)
        for i in range(BLOCK // LANES):
            uniform = signed_to_float(words[i]) * 2.0**-32 + 0.5
            store(kept, at + i * LANES, where(rate > uniform, 0, 1 / (1 - rate)))


@entry_point
def train(
    net: Net, member: Member, job: Job, first_epoch: int, adam_steps: np.ndarray, losses: np.ndarray
) -> None:
    """Add each epoch's loss to `losses`. `net.weights` starts with `member.parameters`."""
    mode, order = swap_denormal_mode(FLUSH_DENORMALS), job.order
    for index in range(len(losses)):
        epoch = first_epoch + index
        shuffle(order, job.words, job.seed, epoch)
        for place in range(len(order)):
            order[place] = (order[place] + member.offset) % len(order)
        for batch in range(adam_steps.shape[1]):
            for i in range(len(job.transposes)):
                net.weights[job.transposes[i, 1]] = net.weights[job.transposes[i, 0]]
            start = batch * job.batch_size
            stop = min(start + job.batch_size, len(order))
            for first in range(start, stop, ROWS):
                count = min(ROWS, stop - first)
                gather(job.x, job.y, order[first : first + count], job.block)
                _draw_kept(net.kept, member.rate, (job.seed, TRAINING, epoch, first))
                forward(net, job.block.x[0])
                losses[index] += misfit(job.likelihood, net.f, job.block.y, count, np.int64(0))
                backward(net, job.block.x[0])
            size, epsilon = adam_steps[index, batch, 0], adam_steps[index, batch, 1]
            losses[index] += update_weights(member, stop - start, size, epsilon)
    swap_denormal_mode(mode)


class DeepEngine:
    def __init__(self, problem: Problem, state: Arrays) -> None:
        self._schedule = problem.schedule
        self._net = net = make_net(problem.network, drops=bool(problem.rates.any()))
        arrays = [*(state[name] for name in ADAM_STATE), problem.anchors(), problem.penalties()]
        shared = (net.gradients, self._pack(problem.is_weight()))
        self._members = [
            Member._make([*map(self._pack, own), *shared, float(rate), int(offset)])
            for *own, rate, offset in zip(
                *arrays, problem.rates, problem.row_offsets(), strict=True
            )
        ]
        self._job = Job(
            x=np.array(problem.x, np.float32, order="C"),
            y=np.array(problem.y, np.float32),
            likelihood=compiled_likelihood(problem.recipe.likelihood.given(sigma=UNIT_SIGMA)),
            batch_size=self._schedule.batch_size,
            seed=problem.spec.seed,
            transposes=net.slots[net.slots[:, 0] != net.slots[:, 1]],
            order=np.zeros(len(problem.y), np.int64),
            words=np.zeros(BLOCK, np.uint32),
            block=empty_rows(ROWS, problem.network.inputs),
        )

    def _pack(self, flat: np.ndarray) -> np.ndarray:
        packed = aligned(len(self._net.gradients))
        packed[self._net.slots[:, 0]] = flat
        return packed

    def run(self, epochs: range) -> np.ndarray:
        adam_steps = self._schedule.adam_steps(epochs).reshape(len(epochs), -1, 2)
        losses, weights = np.zeros(len(epochs)), self._net.weights[: len(self._net.gradients)]
        for member in self._members:
            weights[:] = member.parameters
            in_turn = member._replace(parameters=weights)
            train(self._net, in_turn, self._job, epochs.start, adam_steps, losses)
            member.parameters[:] = weights
        return losses

    def state(self) -> Arrays:
        places = self._net.slots[:, 0]
        return {
            name: np.stack([getattr(member, name)[places] for member in self._members])
            for name in ADAM_STATE
        }
