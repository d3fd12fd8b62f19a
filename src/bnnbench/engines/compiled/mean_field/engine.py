"""The `native` engine: whole epochs in compiled code, for ReLU networks on the CPU."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from bnnbench.compiling.compiler import aligned
from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Context
from bnnbench.engines.compiled.mean_field import layout, loops
from bnnbench.engines.compiled.mean_field.loops import ACCUMULATE, PREPARE, UPDATE
from bnnbench.engines.compiled.mean_field.update import Optimizer, set_weights
from bnnbench.engines.compiled.random import BLOCK
from bnnbench.engines.mean_field.problem import MeanFieldProblem, row_keys
from bnnbench.engines.schedule import ADAM_STATE
from bnnbench.models.networks import Network

_MOST_SHARDS = 8


def _shard_count(net: layout.PairedNet, passes: int) -> int:
    """Return how many shards a step is split into, for threads.

    Each shard costs a sweep over the parameters, so it gets at least two passes if it can.
    """
    if net.depth < 2 or net.blocks < 2 or passes < 2:
        return 1  # a step is over before a second thread has woken
    return min(_MOST_SHARDS, 2 ** int(math.log2(max(passes // 2, 2))))


class NativeMeanField:
    def __init__(self, problem: MeanFieldProblem, state: Arrays, context: Context) -> None:
        self._schedule = problem.schedule
        net = layout.make_paired_net(problem.network)
        self._epoch_constant = problem.kl_constant() * problem.kl_weights()[:, 0].sum()
        particles = problem.spec.training.particles if net.depth > 1 else 1  # else it is exact
        shards = _shard_count(net, math.ceil(self._schedule.batch_size / net.tile) * particles)
        self._optimizer = Optimizer(
            **{name: layout.as_pairs(net, state[name]) for name in ADAM_STATE},
            precisions=layout.as_pairs(net, np.append(problem.prior_precisions(), 0)),
            gradients=aligned(shards, *net.weights.shape),
            misfits=np.zeros(shards),
            infers_sigma=problem.infers_sigma,
        )
        set_weights(net, self._optimizer.parameters, self._optimizer.precisions)
        self._job = loops.MeanFieldJob(
            x=layout.pad_inputs(problem.x),
            y=problem.y.astype(np.float32),
            order=np.zeros(len(problem.y), np.int64),
            words=np.zeros(BLOCK, np.uint32),
            kl_weights=problem.kl_weights(),
            batch_size=self._schedule.batch_size,
            particles=particles,
            seed=problem.spec.seed,
        )
        # Each further thread has room of its own, around the same weights.
        shared: dict[str, Any] = {"weights": net.weights, "transposed": net.transposed}
        threads = min(context.threads, shards)
        others = (layout.make_paired_net(problem.network) for _ in range(1, threads))
        self._nets = [net, *(other._replace(**shared) for other in others)]

    def run(self, epochs: range) -> np.ndarray:
        adam_steps = self._schedule.adam_steps(epochs).reshape(-1, 2)
        losses = np.zeros(len(adam_steps))
        first, threads = epochs.start * self._schedule.batches, len(self._nets)

        def run_phases(steps: slice, phases: int, thread: int = 0) -> None:
            model = (self._nets[thread], self._optimizer, self._job)
            schedule = (first + steps.start, adam_steps[steps], losses[steps])
            loops.run_steps(*model, *schedule, phases, thread, threads)

        if threads == 1:
            run_phases(slice(0, None), PREPARE | ACCUMULATE | UPDATE)
        else:
            with ThreadPoolExecutor(threads - 1) as pool:
                for index in range(len(losses)):
                    step = slice(index, index + 1)
                    run_phases(step, PREPARE)
                    others = pool.map(partial(run_phases, step, ACCUMULATE), range(1, threads))
                    run_phases(step, ACCUMULATE)
                    list(others)
                    run_phases(step, UPDATE)
        return losses.reshape(len(epochs), -1).sum(axis=1) + self._epoch_constant

    def state(self) -> Arrays:
        slots = self._nets[0].slots
        return {name: getattr(self._optimizer, name).take(slots) for name in ADAM_STATE}


class NativeSampler:
    """Draws the output's mean and variance, (2, draws or 1, rows), given a sample of the rest."""

    def __init__(self, network: Network, parameters: np.ndarray, context: Context) -> None:
        self._net = net = layout.make_paired_net(network)
        self._seed = network.seed
        exists = np.append(np.ones(network.weight_count), 0)
        set_weights(net, layout.as_pairs(net, parameters), layout.as_pairs(net, exists))

    def __call__(self, x: np.ndarray, draws: int, first_row: int | None) -> np.ndarray:
        """The noise follows from each row's place, or with no `first_row` from its inputs."""
        is_sampled = self._net.depth > 1
        given = (self._net, layout.pad_inputs(x), self._seed)
        if first_row is None and is_sampled:
            out = np.empty((2, len(x), draws), np.float32).transpose(0, 2, 1)
            loops.draw_by_row(*given, row_keys(x), out)
        else:
            out = np.empty((2, draws if is_sampled else 1, len(x)), np.float32)
            loops.draw_by_place(*given, first_row or 0, out)
        return out
