"""SWA-Gaussian (Maddox et al. 2019): a Gaussian fitted to snapshots of SGD at a constant rate.

With the snapshots' variances v, and the deviations D of the last K from the running mean, a draw is

    mean + √scale (√v z₁ + Dᵀ z₂ / √(K − 1)).

Under a momentum μ, and gradients of U whose mean square is V, SGD is as wide as the posterior at
the rate 2 (1 − μ) / V (Mandt et al. 2017). That is often unstable, so the rate is also held below
the inverse of the sharpest curvature that a batch shows. Both are measured after a start by Adam.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bnnbench.core.arrays import TINY, Arrays
from bnnbench.core.specs import RunSpec, Size
from bnnbench.engines.minibatch.walk import LEAST_SIGMA, State, Task, Walk
from bnnbench.methods.context import FitContext, setting
from bnnbench.methods.costs import Cost
from bnnbench.methods.minibatch import MOST_STEPS, FromDraws, sigma_state, standard_draws
from bnnbench.methods.runner import CHUNK_ROWS

_MOMENTUM = 0.9
_STABLE = 0.5  # rate × curvature. Without the batches' noise, the limit would be 2 (1 + μ)
_PROBES, _NUDGE = 50, 0.01  # batches, and a length in prior SDs
_HELD_SHARE, _MOST_HELD = 0.2, 4 * CHUNK_ROWS
_HELD_DRAWS = 30
_HOLDING_OUT = 14  # the seed's stream


def collect(state: State, count: int) -> None:
    """Take in the `count`th snapshot. Welford's sums, since a spread can be far below a weight."""
    position = state["positions"][0]
    if count == 1:
        state["means"], state["sums"] = 1 * position, 0 * position
    before = position - state["means"]
    state["means"] += before / count
    after = position - state["means"]
    state["sums"] += before * after
    state["deviations"][count % len(state["deviations"])] = after


@dataclass
class GaussianOfIterates(FromDraws):
    batch_size: int = setting(32, ge=1, le=10**6)
    start_steps: int = setting(4000, ge=1, le=MOST_STEPS)
    snapshots: int = setting(40, ge=2, le=10**4)
    snapshot_steps: int = setting(100, ge=1, le=10**4)
    rank: int = setting(20, ge=2, le=1000)
    scale: float = setting(0.5, gt=0, le=1e6)
    step_size: float = setting(1.0, gt=0, le=1e6)  # a multiple of the rate above

    brief: ClassVar[dict[str, int]] = {"start_steps": 20, "snapshots": 4, "snapshot_steps": 5}

    def cost(self, spec: RunSpec, size: Size) -> Cost:
        steps = self.start_steps + self.snapshots * self.snapshot_steps
        cost = self._cost(spec, size, steps * (1 if spec.classifies or spec.sigma.value else 2))
        return cost._replace(bytes=cost.bytes + 24 * self.rank * cost.parameters)

    def _tasks(self, walk: Walk, pool: np.ndarray | None = None) -> list[Task]:
        """One whole fit, with the σ that an earlier one has left, if any."""
        engine, weights = walk.engine, walk.weights

        def restart(state: State) -> None:
            state["positions"] = engine.array(walk.start()["positions"])
            if "sigma" in state:
                state["positions"][0, -1] = math.log(state["sigma"][0])

        def probe(state: State, number: int) -> None:
            """A step of the power method, by a difference of gradients."""
            positions = state["positions"]
            if number == 0:
                state["direction"], state["sharpness"] = walk.noise(positions), 0 * positions[0, :1]
            state["direction"][:, weights.stop :] = 0
            shift = _NUDGE / ((state["direction"] ** 2).sum() ** 0.5 + TINY) * state["direction"]
            state["direction"] = (
                walk.gradient(positions + shift) - walk.gradient(positions)
            ) / _NUDGE
            found = (state["direction"][:, weights] ** 2).sum(1) ** 0.5
            state["sharpness"] += (found - state["sharpness"]).clip(min=0)

        def step(state: State, number: int) -> None:
            gradients = walk.gradient(state["positions"])[:, weights]
            if number == 0:
                noise = float(state["squares"][:, weights].mean()) / (2 * (1 - _MOMENTUM))
                rate = self.step_size / max(noise, float(state["sharpness"][0]) / _STABLE, 1)
                state["rate"], state["momenta"] = engine.array(np.array([rate])), 0 * gradients
            state["momenta"] = _MOMENTUM * state["momenta"] + gradients
            state["positions"][:, weights] -= state["rate"] * state["momenta"]
            if (number + 1) % self.snapshot_steps == 0:
                collect(state, (number + 1) // self.snapshot_steps)

        return [
            restart,
            *walk.optimise(self.start_steps, self.learning_rate, pool),
            *walk.stage(probe, min(_PROBES, self.start_steps), pool),
            *walk.stage(step, self.snapshots * self.snapshot_steps, pool),
        ]

    def _gaussian(self, walk: Walk, final: Arrays) -> Arrays:
        found = {name: final[name] for name in ("means", "deviations")}
        found["sds"] = np.sqrt(np.maximum(final["sums"], 0) / self.snapshots)
        return {
            name: walk.problem.unpack(v)["weights"].astype(np.float32) for name, v in found.items()
        }

    def _trial(self, walk: Walk, context: FitContext) -> list[Task]:
        """A first fit, whose error on rows that it did not see is σ. Residuals are too small."""
        x, y = walk.problem.x, walk.problem.y
        order = np.random.default_rng([context.seed, _HOLDING_OUT]).permutation(len(y))
        held, rest = np.split(order, [min(math.ceil(_HELD_SHARE * len(y)), _MOST_HELD)])

        def choose_sigma(state: State) -> None:
            gaussian = self._gaussian(walk, {n: walk.engine.numpy(v) for n, v in state.items()})
            draws = self._sample(gaussian, context.seed, _HELD_DRAWS)
            means = walk.problem.network.evaluator(draws, context)(x[held])[..., 0].mean(axis=0)
            error = math.sqrt(np.mean((y[held] - means) ** 2))
            state["sigma"] = walk.engine.array(np.array([max(error, LEAST_SIGMA * (y.std() or 1))]))

        return [*self._tasks(walk, rest if len(rest) else held), choose_sigma]

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        walk = self._walk(x, y, context)
        walk.batch_size = min(walk.batch_size, math.ceil(len(y) / 4))  # else SGD has no noise
        tasks = self._trial(walk, context) if walk.problem.likelihood.unknowns else []
        room = np.zeros((min(self.rank, self.snapshots), walk.problem.dimensions), np.float32)
        final = walk.run({"deviations": room}, tasks + self._tasks(walk), context.monitor)
        sigma = sigma_state(context.spec, final.get("sigma"))
        self.restore(self._gaussian(walk, final) | sigma, context)

    def _sample(self, state: Arrays, seed: int, count: int) -> np.ndarray:
        rank, size = state["deviations"].shape
        own, shared = np.split(standard_draws(seed, count, size + rank), [size], axis=1)
        offsets = state["sds"] * own + shared @ state["deviations"] / math.sqrt(rank - 1)
        return state["means"] + math.sqrt(self.scale) * offsets

    def _draws(self, state: Arrays, spec: RunSpec) -> np.ndarray:
        return self._sample(state, spec.seed, spec.evaluation.draws)
