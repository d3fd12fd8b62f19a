"""Improved variational online Newton (Shen et al. 2024): a Gaussian with a diagonal precision s.

A step takes the gradient g of U at one draw, m + z / √s, less the prior's part. With the prior's
precision 1, Stein's identity makes ŝ = 1 + g z √s an estimate of U's curvature, and

    ḡ ← β₁ ḡ + (1 − β₁) g
    s ← s + (1 − β₂)(ŝ − s) + (1 − β₂)² (ŝ − s)² / 2s,     which keeps s positive
    m ← m − step_size × (ḡ / (1 − β₁ᵗ) + m) / s.

The paper has s = λ (h + δ), with λ = rows / temperature. An inferred log σ is one more coordinate.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.specs import RunSpec, Size
from bnnbench.engines.posterior.walk import State, Step, Walk
from bnnbench.methods.context import FitContext, setting
from bnnbench.methods.costs import Cost
from bnnbench.methods.minibatch import (
    MOST_STEPS,
    Minibatch,
    first_positions,
    guessed_curvatures,
    standard_draws,
)
from bnnbench.models.networks import Array

BETA_1 = 0.9
LONGEST_STEP = 0.2  # in posterior SDs. A diagonal Newton step overshoots along correlated weights
_MEMORIES = 10  # times that s forgets its past in a run, which sets β₂
_SHORTEST_MEMORY = 100  # steps


def newton_step(
    state: State, gradients: Array, scaled_noise: Array, number: int, size: float, beta_2: float
) -> None:
    """Update m, s and ḡ in place. `gradients` is g, and `scaled_noise` is z √s."""
    state["momenta"] += (1 - BETA_1) * (gradients - state["momenta"])
    change = (1 - beta_2) * (1 + gradients * scaled_noise - state["precisions"])
    state["precisions"] += change * (1 + 0.5 * change / state["precisions"])
    pull = state["momenta"] / (1 - BETA_1 ** (number + 1)) + state["positions"]
    sds = state["precisions"] ** -0.5
    state["positions"] -= sds * (size * pull * sds).clip(-LONGEST_STEP, LONGEST_STEP)


@dataclass
class VariationalNewton(Minibatch):
    start_steps: int = setting(2000, ge=0, le=MOST_STEPS)
    steps: int = setting(10_000, ge=1, le=MOST_STEPS)
    step_size: float = setting(0.03, gt=0, le=100)  # a share of Newton's step
    first_curvature: float = setting(1.0, gt=0, le=1e12)  # of a row's loss, at σ = 1

    brief: ClassVar[dict[str, int]] = {"start_steps": 10, "steps": 40}

    def cost(self, spec: RunSpec, size: Size) -> Cost:
        return self._cost(spec, size, self.start_steps + self.steps)

    def _learner(self, walk: Walk) -> Step:
        beta_2 = 1 - 1 / max(self.steps / _MEMORIES, _SHORTEST_MEMORY)

        def step(state: State, number: int) -> None:
            means = state["positions"]
            if number == 0:
                state["precisions"] = 1 + guessed_curvatures(walk, means, self.first_curvature)
                state["momenta"] = 0 * means
            z, roots = walk.noise(means), state["precisions"] ** 0.5
            drawn = means + z / roots
            size = self.step_size * math.cos(math.pi / 2 * number / self.steps) ** 2
            newton_step(state, walk.gradient(drawn) - drawn, z * roots, number, size, beta_2)

        return step

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        walk = self._walk(x, y, context)
        stages = [
            walk.optimise(self.start_steps, self.learning_rate),
            walk.stage(self._learner(walk), self.steps),
        ]
        final = walk.run({"positions": first_positions(walk.posterior)}, stages, context.monitor)
        means, sds = final["positions"][0], final["precisions"][0] ** -0.5
        state = {
            name: (values[walk.weights] * walk.posterior.prior_sds).astype(np.float32)
            for name, values in (("means", means), ("sds", sds))
        }
        if walk.posterior.likelihood.unknowns:  # σ is then log-normal
            sigma = math.exp(means[-1] + sds[-1] ** 2 / 2)
            spread = sigma * math.sqrt(math.expm1(sds[-1] ** 2))
            state |= {"sigma": np.array(sigma), "sigma_sd": np.array(spread)}
        self.restore(state, context)

    def _draws(self, state: Arrays, spec: RunSpec) -> Arrays:
        z = standard_draws(spec.seed, spec.evaluation.draws, len(state["means"]))
        return state | {"weights": state["means"] + state["sds"] * z}
