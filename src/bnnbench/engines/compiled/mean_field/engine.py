"""The `native` engine: whole epochs in compiled code, for ReLU networks on the CPU."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Context
from bnnbench.engines.compiled.compiler import aligned
from bnnbench.engines.compiled.mean_field.layout import Layout, Network, pad_inputs
from bnnbench.engines.compiled.mean_field.loops import (
    ACCUMULATE,
    PREPARE,
    UPDATE,
    Task,
    draw_by_row,
    draw_outputs,
    run_steps,
)
from bnnbench.engines.compiled.mean_field.update import Optimizer, set_weights
from bnnbench.engines.compiled.random import BLOCK
from bnnbench.engines.mean_field.problem import Problem, row_keys
from bnnbench.engines.schedule import ADAM_STATE
from bnnbench.models import networks

_MOST_SHARDS = 8


def _network(
    layout: Layout, parameters: np.ndarray, precisions: np.ndarray
) -> tuple[Network, np.ndarray]:
    """The network at these parameters, and the prior's precisions in the same layout."""
    net, packed = layout.network(), layout.pack(np.append(precisions, 0))
    set_weights(net, layout.pack(parameters), packed)
    return net, packed


def _shard_count(layout: Layout, passes: int) -> int:
    """Each shard costs a sweep over the parameters, so it gets at least two passes if it can."""
    if layout.depth < 2 or layout.blocks < 2 or passes < 2:
        return 1  # a step is over before a second thread has woken
    return min(_MOST_SHARDS, 2 ** int(math.log2(max(passes // 2, 2))))


class NativeEngine:
    def __init__(self, problem: Problem, state: Arrays, context: Context) -> None:
        spec = problem.spec
        self._schedule = problem.schedule
        self._layout = layout = Layout(spec.architecture, problem.x.shape[1])
        self._net, precisions = _network(layout, state["parameters"], problem.prior_precisions())
        self._epoch_constant = problem.kl_constant() * problem.kl_weights()[:, 0].sum()
        particles = spec.training.particles if layout.depth > 1 else 1  # else the loss is exact
        shards = _shard_count(
            layout, math.ceil(self._schedule.batch_size / layout.tile) * particles
        )
        self._optimizer = Optimizer(
            layout.pack(state["parameters"]),
            layout.pack(state["first_moment"]),
            layout.pack(state["second_moment"]),
            precisions,
            gradients=aligned(shards, layout.rows, layout.pitch),
            misfits=np.zeros(shards),
            infers_sigma=problem.infers_sigma,
        )
        self._task = Task(
            x=pad_inputs(problem.x),
            y=problem.y.astype(np.float32),
            order=np.zeros(len(problem.y), np.int64),
            words=np.zeros(BLOCK, np.uint32),
            kl_weights=problem.kl_weights(),
            batch_size=self._schedule.batch_size,
            particles=particles,
            seed=spec.seed,
        )
        self._scratches = [layout.scratch() for _ in range(min(context.threads, shards))]

    def run(self, epochs: range) -> np.ndarray:
        adam_steps = self._schedule.adam_steps(epochs)
        losses = np.zeros(len(adam_steps))
        first, threads = epochs.start * self._schedule.batches, len(self._scratches)

        def run_phases(steps: slice, phases: int, thread: int = 0) -> None:
            model = (self._net, self._optimizer, self._task, self._scratches[thread])
            schedule = (first + steps.start, adam_steps[steps], losses[steps])
            run_steps(*model, *schedule, phases, thread, threads)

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
        return (
            losses.reshape(len(epochs), self._schedule.batches).sum(axis=1) + self._epoch_constant
        )

    def state(self) -> Arrays:
        return {name: self._layout.unpack(getattr(self._optimizer, name)) for name in ADAM_STATE}


class NativeSampler:
    """Draws the output's mean and variance, given a sample of the earlier layers."""

    def __init__(self, network: networks.Network, parameters: np.ndarray, context: Context) -> None:
        layout = Layout(network.architecture, network.inputs)
        self._net, _ = _network(layout, parameters, np.ones(parameters.shape[1] - 1))
        self._scratch = layout.scratch()
        self._seed = network.seed

    def __call__(self, x: np.ndarray, draws: int, first_row: int | None) -> np.ndarray:
        """The noise follows from each row's place, or with no `first_row` from its inputs."""
        if first_row is None and self._net.depth > 1:
            out = np.empty((2, len(x), draws), np.float32)
            copies = np.empty(min(draws, self._scratch.output.shape[1]), np.int64)
            draw_by_row(
                self._net, self._scratch, pad_inputs(x), row_keys(x), self._seed, copies, out
            )
            return out.transpose(0, 2, 1)
        out = np.empty((2, draws if self._net.depth > 1 else 1, len(x)), np.float32)
        rows = np.arange(len(x))
        draw_outputs(self._net, self._scratch, pad_inputs(x), rows, self._seed, first_row or 0, out)
        return out
