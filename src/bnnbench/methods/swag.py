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
from bnnbench.engines.posterior.walk import State, Walk
from bnnbench.engines.stages import Stage
from bnnbench.methods.context import FitContext, setting
from bnnbench.methods.costs import Cost
from bnnbench.methods.minibatch import (
    LEAST_SIGMA,
    MOST_STEPS,
    Minibatch,
    first_positions,
    standard_draws,
)
from bnnbench.methods.runner import CHUNK_ROWS
from bnnbench.models.evaluation import evaluator

_MOMENTUM = 0.9
_STABLE = 0.5  # rate × curvature. Without the batches' noise, the limit would be 2 (1 + μ)
_PROBES, _NUDGE = 50, 0.01  # batches, and a length in prior SDs
_HELD_SHARE, _MOST_HELD = 0.2, 4 * CHUNK_ROWS
_HELD_DRAWS = 30


def collect(state: State, count: int) -> None:
    """Take in the `count`th snapshot, by Welford's sums: a spread can be far below a weight."""
    position = state["positions"][0]
    if count == 1:
        state["means"], state["sums"] = 1 * position, 0 * position
    before = position - state["means"]
    state["means"] += before / count
    after = position - state["means"]
    state["sums"] += before * after
    state["deviations"][count % len(state["deviations"])] = after


@dataclass
class GaussianOfIterates(Minibatch):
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
        cost = self._cost(spec, size, steps * (2 if self.noise_model(spec).unknowns else 1))
        return cost._replace(bytes=cost.bytes + 24 * self.rank * cost.parameters)

    def _stages(self, walk: Walk, pool: np.ndarray | None = None) -> list[Stage[State]]:
        """Return one whole fit, which takes any σ that an earlier one has left."""
        potential, weights = walk.potential, walk.weights

        def restart(state: State) -> None:
            state["positions"] = potential.array(first_positions(walk.posterior))
            if "sigma" in state:
                state["positions"][0, -1] = math.log(state["sigma"])

        def probe(state: State, number: int) -> None:
            """Take a step of the power method, by a difference of gradients."""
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
                state["rate"], state["momenta"] = potential.array(np.array([rate])), 0 * gradients
            state["momenta"] = _MOMENTUM * state["momenta"] + gradients
            state["positions"][:, weights] -= state["rate"] * state["momenta"]
            if (number + 1) % self.snapshot_steps == 0:
                collect(state, (number + 1) // self.snapshot_steps)

        return [
            walk.once(restart),
            walk.optimise(self.start_steps, self.learning_rate, pool),
            walk.stage(probe, min(_PROBES, self.start_steps), pool),
            walk.stage(step, self.snapshots * self.snapshot_steps, pool),
        ]

    def _gaussian(self, walk: Walk, final: Arrays) -> Arrays:
        found = {name: final[name] for name in ("means", "deviations")}
        found["sds"] = np.sqrt(np.maximum(final["sums"], 0) / self.snapshots)
        return {
            name: walk.posterior.unpack(v)["weights"].astype(np.float32)
            for name, v in found.items()
        }

    def _trial(self, walk: Walk, context: FitContext) -> list[Stage[State]]:
        """Return a first fit, whose error on unseen rows is σ. Residuals would be too small."""
        x, y = walk.posterior.x, walk.posterior.y
        kept, held = context.hold_out(min(_HELD_SHARE, _MOST_HELD / len(y)))

        def choose_sigma(state: State) -> None:
            draws = self._sample(
                self._gaussian(walk, walk.arrays(state)), context.seed, _HELD_DRAWS
            )
            means = evaluator(walk.posterior.network, draws, context)(x[held])[..., 0].mean(axis=0)
            error = max(math.sqrt(np.mean((y[held] - means) ** 2)), LEAST_SIGMA * (y.std() or 1))
            state["sigma"] = walk.potential.array(np.array(error))

        return [*self._stages(walk, kept), walk.once(choose_sigma)]

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        walk = self._walk(x, y, context)
        walk.batch_size = min(walk.batch_size, math.ceil(len(y) / 4))  # else SGD has no noise
        trial = self._trial(walk, context) if walk.posterior.likelihood.unknowns else []
        room = np.zeros((min(self.rank, self.snapshots), walk.posterior.dimensions), np.float32)
        final = walk.run({"deviations": room}, trial + self._stages(walk), context.monitor)
        sigma = {"sigma": final["sigma"].astype(float)} if trial else {}
        self.restore(self._gaussian(walk, final) | sigma, context)

    def _sample(self, state: Arrays, seed: int, count: int) -> np.ndarray:
        rank, size = state["deviations"].shape
        own, shared = np.split(standard_draws(seed, count, size + rank), [size], axis=1)
        offsets = state["sds"] * own + shared @ state["deviations"] / math.sqrt(rank - 1)
        return state["means"] + math.sqrt(self.scale) * offsets

    def _draws(self, state: Arrays, spec: RunSpec) -> Arrays:
        return state | {"weights": self._sample(state, spec.seed, spec.evaluation.draws)}
