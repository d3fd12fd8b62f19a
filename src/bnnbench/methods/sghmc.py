"""Cyclical stochastic-gradient Hamiltonian Monte Carlo (Chen et al. 2014; Zhang et al. 2020).

With friction a, a step size η for each coordinate, and a minibatch's gradient g of U,

    p ← (1 − a) p − √η g + N(0, 2a),    position ← position + √η p,

which for a = 1 is SGLD. Within each cycle η falls to 0 along a cosine, and draws are kept late.

The gradient's own noise, of variance V, heats a coordinate by η V / 2a. So η starts a cycle at
2a × step_size / V, and `step_size` bounds that excess heat, whatever the rows, the batch and σ
are. V is a slow mean of g², as in Li et al. (2016).
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bnnbench.core.specs import RunSpec, Size
from bnnbench.engines.posterior.walk import State, Step, Walk
from bnnbench.methods.context import FitContext, setting
from bnnbench.methods.costs import Cost
from bnnbench.methods.minibatch import (
    LEAST_SIGMA,
    MOST_STEPS,
    Minibatch,
    first_positions,
    guessed_curvatures,
)
from bnnbench.models.networks import Array

_STABLE_FRICTION = 0.05  # more would allow steps that are no hotter, but unstable
_MEMORY = 500  # steps, of the mean of g² in the warm-up
# Every weight's V is raised by this share of their mean. Else a unit that is off would take steps
# to suit the prior, and be thrown far when it comes on.
_SHARED = 0.1
_LARGEST_REFIT = 2  # the factor by which σ may change after one cycle of the warm-up
_SQUARE_VARIANCE = 8  # of a standardised error's square: 2 if it is Gaussian, with room for tails


def langevin_step(
    state: State, gradients: Array, noise: Array, root: Array, friction: float
) -> None:
    """Move the positions and their momenta in place. `root` is √η."""
    state["momenta"] *= 1 - friction
    state["momenta"] += math.sqrt(2 * friction) * noise - root * gradients
    state["positions"] += root * state["momenta"]


def kept_steps(cycles: int, length: int, wanted: int) -> list[int]:
    """Choose the steps to keep: the last cycles' ends, then ever more of their second halves."""
    each = min(math.ceil(wanted / cycles), math.ceil(length / 2))
    backs = [index * math.ceil(length / 2) // each for index in range(each)]
    ends = range(cycles * length - 1, 0, -length)
    return sorted([end - back for back in backs for end in ends][:wanted])


@dataclass
class CyclicalSampler(Minibatch):
    chains: int = setting(4, ge=1, le=1000)
    start_steps: int = setting(2000, ge=1, le=MOST_STEPS)
    cycles: int = setting(25, ge=1, le=10**4)  # whose draws are kept
    warmup_cycles: int = setting(5, ge=0, le=10**4)
    cycle_steps: int = setting(400, ge=2, le=10**6)
    step_size: float = setting(0.4, gt=0, le=100)
    friction: float = setting(0.05, gt=0, le=1)  # 1 is SGLD

    brief: ClassVar[dict[str, int]] = {
        "start_steps": 10,
        "cycles": 2,
        "warmup_cycles": 1,
        "cycle_steps": 10,
    }

    @property
    def _steps(self) -> int:
        return (self.warmup_cycles + self.cycles) * self.cycle_steps

    def objection(self, spec: RunSpec) -> str | None:
        if self._steps > MOST_STEPS:
            return (
                f"Its cycles have {self._steps:,} steps, and the limit is {MOST_STEPS:,}. Lower "
                "cycles or cycle_steps."
            )
        return None

    def cost(self, spec: RunSpec, size: Size) -> Cost:
        return self._cost(spec, size, self.start_steps + self._steps, self.chains)

    def _sampler(self, walk: Walk, kept: list[int]) -> Step:
        warmup, weights, xp = self.warmup_cycles * self.cycle_steps, walk.weights, walk.potential.xp
        slots = {warmup + step: slot for slot, step in enumerate(kept)}
        largest = 2 * min(self.friction, _STABLE_FRICTION) * self.step_size
        rows, sigma = len(walk.posterior.y) / self.temperature, slice(weights.stop, None)
        infers_sigma = bool(walk.posterior.likelihood.unknowns)
        least = math.log(LEAST_SIGMA * (walk.posterior.y.std() or 1))
        # Stated, since a mean of its g² would keep log σ from a distant value.
        of_sigma = _SQUARE_VARIANCE * rows * (1 + rows / walk.batch_size)

        def refit_sigma(state: State) -> None:
            """Fit σ to the last cycle's errors. On a long table, steps would get there too late."""
            ratios = (1 - state["slopes"] / rows).clip(1 / _LARGEST_REFIT**2, _LARGEST_REFIT**2)
            state["positions"][:, sigma] += xp.log(ratios) / 2
            state["squares"] /= ratios.clip(max=1)

        def variances(state: State, gradients: Array, number: int) -> Array:
            """Return V. Its mean is kept in units of 1 / σ², so that steps follow σ at once."""
            noise = xp.exp(2 * state["positions"][:, sigma]) if infers_sigma else 1
            if number == 0:  # at the mode Adam saw only the batches' noise, which may be none
                state["squares"] += guessed_curvatures(walk, state["positions"])
                state["squares"] *= noise
            # After the warm-up the mean forgets nothing, or a chain would linger where g is large.
            share = 1 / (min(number + 2, _MEMORY) + max(number - warmup, 0))
            state["squares"] += share * (noise * gradients * gradients - state["squares"])
            found = state["squares"] / noise + 1  # at least the prior's
            found[:, weights] += _SHARED * found[:, weights].mean(1)[:, None]
            found[:, sigma] = of_sigma if number >= warmup else math.inf
            return found

        def step(state: State, number: int) -> None:
            within, positions = number % self.cycle_steps, state["positions"]
            if infers_sigma and not within and 0 < number <= warmup:
                refit_sigma(state)
            gradients = walk.gradient(positions)
            if number == 0:
                state["momenta"], state["slopes"] = walk.noise(positions), 0 * positions[:, -1:]
            if infers_sigma and number < warmup:
                state["slopes"] += (gradients[:, sigma] - state["slopes"]) / (within + 1)
            size = largest * math.cos(math.pi / 2 * within / self.cycle_steps) ** 2
            root = (size / variances(state, gradients, number)) ** 0.5
            langevin_step(state, gradients, walk.noise(positions), root, self.friction)
            if infers_sigma:  # a target without noise would take it to 0
                positions[:, sigma] = positions[:, sigma].clip(min=least)
            if number in slots:
                state["draws"][:, slots[number]] = walk.potential.numpy(positions)

        return step

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        spec, walk = context.spec, self._walk(x, y, context)
        wanted = spec.evaluation.draws
        kept = kept_steps(self.cycles, self.cycle_steps, math.ceil(wanted / self.chains))
        room = np.zeros((self.chains, len(kept), walk.posterior.dimensions), np.float32)
        first = {"positions": first_positions(walk.posterior, self.chains), "draws": room}
        stages = [
            walk.optimise(self.start_steps, self.learning_rate),
            walk.stage(self._sampler(walk, kept), self._steps),
        ]
        draws = np.concatenate(walk.run(first, stages, context.monitor)["draws"])
        self.restore(walk.posterior.unpack(draws[-wanted:]), context)
