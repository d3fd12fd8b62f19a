"""The stages that tune microcanonical chains and keep their draws, with or without Metropolis.

A step's error in energy heats the stiffest directions, which are those that the rows determine.
Many rows absorb that heat. With few, it can inflate σ tenfold, so each stretch of steps is then
accepted or rejected by its summed error, which makes the draws exact (Robnik et al. 2025).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.engines.posterior.microcanonical import Chains, unit
from bnnbench.engines.posterior.walk import State, Walk
from bnnbench.engines.stages import Progress, Stage
from bnnbench.models.networks import Array

_TUNING_STRETCH, _SAMPLING_STRETCH = 10, 50  # steps
_FIRST_STEP_SIZE = 1e-3
# Tuning begins with long steps, which leave the start quickly, and ends with those asked for.
_ROUGH_VARIANCE = 0.5
_SHRINKING = (0.6, 0.8)  # the shares of tuning between which the one gives way to the other
_COARSE_GAIN, _FINE_GAIN = 0.5, 0.1  # how much of the correction that a stretch suggests is made
_SPREAD_FROM = 0.5  # the share of tuning after which the positions' spread is measured
_FEWEST_STEPS_A_LENGTH = 2
# Without Metropolis, a last stretch of shorter steps shows what bias the draws have.
_CHECKED_SHARE, _CHECKED_SIZE = 1 / 8, 1 / 3  # of the sampling steps, and of their size
_CHECKED_LENGTH = 15  # L, in tuned steps: short, so that the heat leaves soon

# Metropolis begins halfway through tuning. The first half aims early for this variance of a step's
# whole error.
_CAREFUL_VARIANCE, _EARLY_SHRINKING = 0.01, (0.1, 0.3)
_JUDGED_STRETCH = 25  # steps
_JUDGED_LENGTH = 0.3  # L, in spreads. σ moves only as fast as the errors are drawn anew
_ACCEPTANCE = 0.8
_ACCEPTANCE_GAINS = (0.4, 0.002)  # at the start of tuning, and at its end
_LOG_JITTER = (-1.3, 0.3)  # of a stretch's step size, so that a chain can leave a narrow place
_VELOCITIES, _DECISIONS = 4, 5  # their streams of the seed's random numbers


def _tune(
    xp: Array, state: State, errors: Array, progress: float, variance: float, is_adjusted: bool
) -> None:
    """Adapt ε, as whose sixth power the errors' variance grows. L ends as a chain's spread."""
    positions, sizes, moments = state["positions"], state["step_sizes"], state["moments"]
    shrinking = _EARLY_SHRINKING if is_adjusted else _SHRINKING
    wanted = math.exp(np.interp(progress, shrinking, np.log([_ROUGH_VARIANCE, variance])))
    excess = (errors * errors).mean(1) / (positions.shape[1] * wanted) + 1e-30
    if progress < shrinking[1] or is_adjusted:
        sizes *= xp.exp(-_COARSE_GAIN * (xp.log(excess) / 6).clip(-1, 1))
    else:  # a logarithm would overlook the rare large errors, which cause most of the bias
        sizes *= xp.exp(-_FINE_GAIN * ((excess - 1) / 6).clip(max=1))
    if progress > _SPREAD_FROM:
        moments[0] += positions
        moments[1] += positions * positions
        state["summed"] += 1
    if progress == 1:
        mean, square = moments / state["summed"]
        state["lengths"] = (square - mean * mean).clip(min=0).sum(1) ** 0.5
        state["lengths"] *= _JUDGED_LENGTH if is_adjusted else 1
    state["lengths"] = xp.maximum(state["lengths"], _FEWEST_STEPS_A_LENGTH * sizes)


@dataclass(frozen=True)
class ChainPlan:
    """The tuning and sampling stages, which follow Adam's fit of the chains' starts."""

    walk: Walk
    advance: Callable[..., Array]  # the engine's
    tuning_steps: int
    sampling_steps: int
    draws: int  # of each chain
    energy_variance: float
    is_adjusted: bool

    def first_state(self, chains: int) -> Arrays:
        posterior = self.walk.posterior
        shape, random = (chains, posterior.dimensions), self._random(_VELOCITIES)
        return {
            "positions": posterior.start(chains),
            "velocities": unit(np, random.normal(size=shape)),
            "step_sizes": np.full(chains, _FIRST_STEP_SIZE),
            "lengths": np.full(chains, math.sqrt(posterior.dimensions)),
            "moments": np.zeros((2, *shape)),  # the positions' sums, and their sums of squares
            "summed": np.array(0),
            "divergences": np.array(0),
            "accepted": np.zeros(chains),  # sampling steps
            "draws": np.zeros((chains, self.draws, posterior.dimensions), np.float32),
            "kept_potentials": np.zeros((chains, self.draws)),
        }

    def _random(self, *streams: int) -> np.random.Generator:
        return np.random.default_rng([self.walk.posterior.spec.seed, *streams])

    def _move(self, state: State, steps: range, factors: Array = 1.0) -> Array:
        """Take steps of `factors` times the tuned size, and return their errors in energy."""
        # A step diverges with an error of 1,000, or more where that would be ordinary.
        limit = max(1000, 20 * math.sqrt(self.walk.posterior.dimensions * _ROUGH_VARIANCE))
        chains = Chains(*(state[name] for name in Chains._fields))
        chains = chains._replace(step_sizes=factors * chains.step_sizes)
        return self.advance(self.walk.potential, chains, steps, limit)

    def _propose(self, state: State, steps: range) -> tuple[Array, Array]:
        """Take steps, and accept or undo them together. Return the errors and what was accepted."""
        xp, array = self.walk.potential.xp, self.walk.potential.array
        uniforms = self._random(_DECISIONS, steps.start).random((2, len(state["positions"])))
        before = {name: 1 * state[name] for name in ("positions", "gradients", "potentials")}
        before["velocities"] = -state["velocities"]  # a chain that is refused turns back
        jitter = np.exp(np.interp(uniforms[0], (0, 1), _LOG_JITTER))
        errors = self._move(state, steps, array(jitter))
        is_accepted = errors.sum(1) < array(-np.log1p(-uniforms[1]))
        for name, old in before.items():
            state[name] = xp.where(is_accepted.reshape(-1, *[1] * (old.ndim - 1)), state[name], old)
        return errors, is_accepted

    def _launch(self, state: State) -> None:
        found = self.walk.potential.with_gradients(state["positions"])
        state["potentials"], state["gradients"] = found
        self.walk.loss(*found)

    def _tuning_by_errors(self, steps: int, variance: float) -> Stage[State]:
        def run(state: State, done: int) -> Progress:
            for start in range(done, steps, _TUNING_STRETCH):
                stop = min(start + _TUNING_STRETCH, steps)
                errors = self._move(state, range(start, stop))
                _tune(
                    self.walk.potential.xp, state, errors, stop / steps, variance, self.is_adjusted
                )
                yield stop, self.walk.loss(state["potentials"])

        return Stage(steps, run)

    def _tuning_by_acceptance(self, first: int) -> Stage[State]:
        """Return the stage that tunes the step size ε by the acceptance rate.

        All chains share one ε. A chain in a narrow region would otherwise shrink its own, and stay.
        """
        xp, steps = self.walk.potential.xp, self.tuning_steps - first

        def run(state: State, done: int) -> Progress:
            for start in range(done, steps, _JUDGED_STRETCH):
                stop = min(start + _JUDGED_STRETCH, steps)
                errors, _ = self._propose(state, range(first + start, first + stop))
                excess = xp.exp(-errors.sum(1).clip(min=0)).mean() - _ACCEPTANCE
                gain = math.exp(np.interp(stop / steps, (0, 1), np.log(_ACCEPTANCE_GAINS)))
                state["step_sizes"][:] = xp.exp(xp.log(state["step_sizes"]).mean() + gain * excess)
                yield stop, self.walk.loss(state["potentials"])

        return Stage(steps, run)

    def _sample(self, state: State, done: int) -> Progress:
        potential, first = self.walk.potential, self.tuning_steps
        kept = np.arange(1, self.draws + 1) * self.sampling_steps // self.draws
        stretch = _JUDGED_STRETCH if self.is_adjusted else _SAMPLING_STRETCH
        while done < self.sampling_steps:
            draw = int(np.searchsorted(kept, done, side="right"))
            start, done = done, min(done + stretch, int(kept[draw]))
            steps = range(first + start, first + done)
            if self.is_adjusted:
                errors, is_accepted = self._propose(state, steps)
                state["accepted"] += len(steps) * is_accepted
            else:
                errors = self._move(state, steps)
            state["divergences"] += potential.xp.isinf(errors).sum()
            if done == kept[draw]:
                state["draws"][:, draw] = potential.numpy(state["positions"])
                state["kept_potentials"][:, draw] = state["potentials"]
            yield done, self.walk.loss(state["potentials"])

    def check(self) -> Stage[State]:
        """Return a stage that lets the chains cool, with steps too short to heat them."""
        first = self.tuning_steps + self.sampling_steps
        steps = math.ceil(_CHECKED_SHARE * self.sampling_steps)

        def run(state: State, done: int) -> Progress:
            state["lengths"] = _CHECKED_LENGTH * state["step_sizes"]
            for start in range(done, steps, _SAMPLING_STRETCH):
                stop = min(start + _SAMPLING_STRETCH, steps)
                self._move(state, range(first + start, first + stop), _CHECKED_SIZE)
                yield stop, self.walk.loss(state["potentials"])

        return Stage(steps, run)

    def stages(self) -> list[Stage[State]]:
        """Return the stages that set the chains moving, tune them, and keep their draws."""
        tuning = [self._tuning_by_errors(self.tuning_steps, self.energy_variance)]
        if self.is_adjusted:
            first = self.tuning_steps // 2
            variance = _CAREFUL_VARIANCE / self.walk.posterior.dimensions
            tuning = [self._tuning_by_errors(first, variance), self._tuning_by_acceptance(first)]
        return [self.walk.once(self._launch), *tuning, Stage(self.sampling_steps, self._sample)]
