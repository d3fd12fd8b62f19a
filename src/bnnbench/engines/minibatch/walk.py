"""The loop that minibatch methods share: batches, random numbers, divergence and checkpoints.

A method is a list of tasks that change a state. Its steps use only arithmetic that NumPy and
PyTorch share, so each is written once for both engines. The host seldom waits for a device.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Protocol

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Monitor
from bnnbench.core.errors import DivergedError
from bnnbench.engines.microcanonical.problem import Problem
from bnnbench.engines.microcanonical.starts import initial_state
from bnnbench.engines.schedule import ADAM_EPSILON
from bnnbench.models.networks import Array

STRETCH = 200  # the steps of one task
_BATCHES, _NOISE = 11, 12  # each use of the seed has a stream of its own
_BETAS = (0.9, 0.99)
_LARGEST_RATE = 0.1  # in prior SDs
_FIRST_SIGMA, LEAST_SIGMA = 0.3, 1e-4  # in SDs of the target

State = dict[str, Array]  # `positions` is (chains, coordinates)
Task = Callable[[State], None]
Step = Callable[[State, int], None]  # given the step's number within its stage


class Gradients(Protocol):
    def array(self, values: np.ndarray) -> Array:
        """A copy of the engine's own kind."""

    def numpy(self, values: Array) -> np.ndarray:
        """A copy, which later steps leave alone."""

    def normals(self, *seeds: int) -> Callable[[Array], Array]:
        """A stream of standard normal arrays, each shaped like the one that it is given."""

    def potential(self, positions: Array, rows: Array) -> tuple[Array, Array]:
        """U and its gradient for each position, as these rows estimate them."""


def batches(pool: np.ndarray, size: int, count: int, seeds: list[int]) -> np.ndarray:
    """(count, size) rows. None comes again before all have come, so their errors partly cancel."""
    random, wanted = np.random.default_rng(seeds), size * count
    if wanted <= len(pool):
        return random.choice(pool, (count, size), replace=False)
    passes = random.permuted(np.tile(pool, (math.ceil(wanted / len(pool)), 1)), axis=1)
    return passes.ravel()[:wanted].reshape(count, size)


class Walk:
    noise: Callable[[Array], Array]  # within a step: standard normals, shaped like an array

    def __init__(self, problem: Problem, engine: Gradients, batch_size: int) -> None:
        self.problem, self.engine = problem, engine
        self.batch_size = min(batch_size, len(problem.y))
        self.weights = slice(len(problem.prior_sds))  # of a position; the rest is any log σ
        self._stages, self._loss = 0, math.nan
        self._rows: Array = None
        self._potentials: Array = None

    def gradient(self, positions: Array) -> Array:
        """Within a step: of U, on that step's batch."""
        self._potentials, gradients = self.engine.potential(positions, self._rows)
        return gradients

    def stage(self, step: Step, steps: int, pool: np.ndarray | None = None) -> list[Task]:
        """So many steps, on batches from a pool of rows. Each stage has its own random numbers."""
        self._stages += 1
        stretch = partial(self._stretch, step, self._stages, pool)
        return [
            partial(stretch, range(steps)[at : at + STRETCH]) for at in range(0, steps, STRETCH)
        ]

    def _stretch(
        self, step: Step, stage: int, pool: np.ndarray | None, steps: range, state: State
    ) -> None:
        engine, seeds = self.engine, [self.problem.spec.seed, stage, steps.start]
        pool = np.arange(len(self.problem.y)) if pool is None else pool
        every = batches(pool, min(self.batch_size, len(pool)), len(steps), [_BATCHES, *seeds])
        self.noise = engine.normals(_NOISE, *seeds)
        for number, self._rows in zip(steps, engine.array(every), strict=True):
            step(state, number)
        self._loss = float(self._potentials.mean())
        if not math.isfinite(self._loss + float(state["positions"].sum())):
            raise DivergedError(
                "the loss is not finite. Lower the method's learning_rate or step_size, or raise σ "
                "if it is tiny beside the targets."
            )

    def start(self, chains: int = 1) -> Arrays:
        """Random weights of the usual size, and a first guess at any σ."""
        positions = initial_state(self.problem, chains)["positions"]
        positions[:, self.weights.stop :] = math.log(_FIRST_SIGMA * (self.problem.y.std() or 1))
        return {"positions": positions}

    def guessed_curvatures(self, positions: Array, of_a_row: float = 1.0) -> Array:
        """The likelihood's part of U's, from that of a row's loss by any weight at σ = 1."""
        problem = self.problem
        found = problem.unpack(self.engine.numpy(positions))
        sigma = found["sigma"][:, None] if "sigma" in found else problem.spec.sigma.value or 1
        curvatures = np.full(positions.shape, 2.0)  # a row's, by log σ
        curvatures[:, self.weights] = of_a_row * (problem.prior_sds / sigma) ** 2
        return self.engine.array(len(problem.y) / problem.temperature * curvatures)

    def optimise(
        self,
        steps: int,
        learning_rate: float,
        pool: np.ndarray | None = None,
        adjust: Callable[[State, Array], Array] = lambda state, gradients: gradients,
    ) -> list[Task]:
        """Adam, at a rate in the weights' own units that falls to 0 over the second half.

        σ stays as it is: at the joint mode, a network fits a small table's noise and σ is near 0.
        Each gradient's recent mean square is left in the state, as `squares`.
        """
        sds = np.maximum(self.problem.prior_sds, learning_rate / _LARGEST_RATE)
        rates = self.engine.array(np.pad(learning_rate / sds, (0, len(self.problem.unknowns))))

        def step(state: State, number: int) -> None:
            gradients = adjust(state, self.gradient(state["positions"]))
            if number == 0:
                state["momenta"], state["squares"] = 0 * gradients, 0 * gradients
            # These shares have Adam's bias corrections in them.
            first, second = ((1 - beta) / (1 - beta ** (number + 1)) for beta in _BETAS)
            state["momenta"] += first * (gradients - state["momenta"])
            state["squares"] += second * (gradients * gradients - state["squares"])
            direction = state["momenta"] / (state["squares"] ** 0.5 + ADAM_EPSILON)
            state["positions"] -= min(1, 2 - 2 * number / steps) * rates * direction

        return self.stage(step, steps, pool)

    def run(self, first: Arrays, tasks: Iterable[Task], monitor: Monitor) -> Arrays:
        """The state after the tasks, from `first` or from a checkpoint."""
        saved, every = dict(monitor.resume() or first), list(tasks)
        done = int(saved.pop("done", 0))
        state = {name: self.engine.array(values) for name, values in saved.items()}

        def arrays() -> Arrays:
            return {name: self.engine.numpy(values) for name, values in state.items()}

        def snapshot() -> Arrays:
            return arrays() | {"done": np.array(done)}

        for task in every[done:]:
            task(state)
            done += 1
            monitor.report(done, len(every), self._loss, snapshot)
        return arrays()
