"""An ensemble of microcanonical Langevin chains, after Sommer et al. (2025).

Adam fits each chain's start, then ε and L are tuned, and then draws are kept. The chains go through
that together, a short stretch at a time. `engines.posterior.microcanonical` has the steps.

A state has the `weights` and each unknown by draw, chain after chain, and the diagnostics.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.specs import RunSpec, Size
from bnnbench.engines.choice import choose
from bnnbench.engines.posterior.microcanonical import Chains, unit
from bnnbench.engines.posterior.walk import State, Walk
from bnnbench.engines.stages import Progress, Stage
from bnnbench.methods.context import FitContext, setting
from bnnbench.methods.costs import EAGER_SLOWDOWN, Cost
from bnnbench.methods.mixing import settling
from bnnbench.methods.posterior import Approximation, PosteriorSettings
from bnnbench.models.networks import Array
from bnnbench.models.posterior import Posterior

_BATCH_SIZE, _LEARNING_RATE = 128, 5e-3  # of Adam
_TUNING_STRETCH, _SAMPLING_STRETCH = 10, 50  # steps
_FIRST_STEP_SIZE = 1e-3
# Tuning begins with long steps, which leave the start quickly, and ends with those asked for.
_ROUGH_VARIANCE = 0.5
_SHRINKING = (0.6, 0.8)  # the shares of tuning between which the one gives way to the other
_COARSE_GAIN, _FINE_GAIN = 0.5, 0.1  # how much of the correction that a stretch suggests is made
_SPREAD_FROM = 0.5  # the share of tuning after which the positions' spread is measured
_FEWEST_STEPS_A_LENGTH = 2
_JUDGED_ROWS = 64
_JUDGED_DRAWS = 100  # of each chain, however few the predictions use
_VELOCITIES = 4  # their stream of the seed's random numbers
_STREAM_SPACING = 1_000_003
_MOST_STEPS = 10**9  # the random generator counts steps in 32 bits
_SECONDS_A_GRADIENT = {True: 1e-4, False: 2e-3}  # beside its arithmetic, by whether it is compiled


def _with_replacement(pool: np.ndarray, size: int, count: int, random: Any) -> np.ndarray:
    return random.choice(pool, (count, size))


def _tune(xp: Any, state: State, errors: Array, variance: float, progress: float) -> None:
    """Adapt ε, as whose sixth power the errors' variance grows. L ends as a chain's spread."""
    positions, sizes, moments = state["positions"], state["step_sizes"], state["moments"]
    wanted = math.exp(np.interp(progress, _SHRINKING, np.log([_ROUGH_VARIANCE, variance])))
    excess = (errors * errors).mean(1) / (positions.shape[1] * wanted) + 1e-30
    if progress < _SHRINKING[1]:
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
    state["lengths"] = xp.maximum(state["lengths"], _FEWEST_STEPS_A_LENGTH * sizes)


def _diagnose(posterior: Posterior, final: Arrays, context: FitContext) -> Arrays:
    weights, *unknowns = posterior.unpack(final["draws"]).values()
    fits = list(map(posterior.log_likelihoods, final["draws"], final["kept_potentials"]))
    found = settling(
        posterior.monitored(weights, _JUDGED_ROWS, context), np.dstack([fits, *unknowns])
    )
    found |= {
        "divergences": float(final["divergences"]),
        "step_size": np.median(final["step_sizes"]),
    }
    return {name: np.array(value) for name, value in found.items()}


@dataclass
class Microcanonical(PosteriorSettings, Approximation):
    chains: int = setting(4, ge=2, le=1000)
    start_steps: int = setting(4000, ge=0, le=_MOST_STEPS)
    tuning_steps: int = setting(4000, ge=20, le=_MOST_STEPS)
    sampling_steps: int = setting(4000, ge=16, le=_MOST_STEPS)
    energy_variance: float = setting(0.005, gt=0, le=1)  # of a step's error, for each coordinate
    stream: int = setting(0, ge=0, le=1000)  # other random numbers, on the same split

    brief: ClassVar[dict[str, int]] = {
        "chains": 2,
        "start_steps": 10,
        "tuning_steps": 40,
        "sampling_steps": 16,
    }

    def _draws_a_chain(self, spec: RunSpec) -> int:
        wanted = max(math.ceil(spec.evaluation.draws / self.chains), _JUDGED_DRAWS)
        return min(wanted, self.sampling_steps)

    def objection(self, spec: RunSpec) -> str | None:
        if self.stream and spec.architecture.use:  # it is built under the run's own seed
            return "`stream` is for the built-in networks. Remove it, and use more seeds."
        return super().objection(spec)

    def cost(self, spec: RunSpec, size: Size) -> Cost:
        network = self.network_for(spec, size.inputs).for_estimates
        parameters = self.chains * network.weight_count
        gradients = 2 * (self.tuning_steps + self.sampling_steps)
        rows = gradients * size.train_rows + self.start_steps * _BATCH_SIZE
        products = self.chains * network.multiplication_count
        is_compiled = choose(self.engines, spec, "cpu").is_compiled
        return Cost(
            seconds=(gradients + self.start_steps) * _SECONDS_A_GRADIENT[is_compiled],
            bytes=parameters * (200 + 12 * self._draws_a_chain(spec)),
            flops=6 * products * rows,
            parameters=parameters,
            step_multiplications=products * size.train_rows // EAGER_SLOWDOWN,
        )

    def _start(self, walk: Walk, context: FitContext) -> Stage[State]:
        posterior, prior = walk.posterior, context.spec.prior
        if prior and prior.family == "hierarchical":
            # Its own optimum switches off whatever is not useful yet, and that stays off.
            plain = replace(context, spec=replace(context.spec, prior=replace(prior, family=None)))
            walk = self._walk(posterior.x, posterior.y, plain)
        stage = walk.optimise(
            self.start_steps,
            _LEARNING_RATE,
            betas=(0.9, 0.999),
            decay=(0.7, 0.02),
            fits_unknowns=True,
        )
        return replace(stage, counts=False)

    def _stages(self, walk: Walk, advance: Callable[..., Array], draws: int) -> list[Stage[State]]:
        """Return the stages that set the chains moving, tune them, and keep their draws."""
        potential, dimensions, xp = walk.potential, walk.posterior.dimensions, walk.potential.xp
        # A step diverges with an error of 1,000, or more where that would be ordinary.
        limit = max(1000, 20 * math.sqrt(dimensions * _ROUGH_VARIANCE))
        kept = np.arange(1, draws + 1) * self.sampling_steps // draws

        def move(state: State, start: int, stop: int) -> Array:
            chains = Chains(*(state[name] for name in Chains._fields))
            return advance(potential, chains, range(start, stop), limit)

        def launch(state: State) -> None:
            state["potentials"], state["gradients"] = potential.with_gradients(state["positions"])
            walk.loss(state["potentials"], state["gradients"])

        def tune(state: State, done: int) -> Progress:
            for start in range(done, self.tuning_steps, _TUNING_STRETCH):
                stop = min(start + _TUNING_STRETCH, self.tuning_steps)
                errors = move(state, start, stop)
                _tune(xp, state, errors, self.energy_variance, stop / self.tuning_steps)
                yield stop, walk.loss(state["potentials"])

        def sample(state: State, done: int) -> Progress:
            while done < self.sampling_steps:
                draw = int(np.searchsorted(kept, done, side="right"))
                start, done = done, min(done + _SAMPLING_STRETCH, int(kept[draw]))
                errors = move(state, self.tuning_steps + start, self.tuning_steps + done)
                state["divergences"] += xp.isinf(errors).sum()
                if done == kept[draw]:
                    state["draws"][:, draw] = potential.numpy(state["positions"])
                    state["kept_potentials"][:, draw] = state["potentials"]
                yield done, walk.loss(state["potentials"])

        return [
            walk.once(launch),
            Stage(self.tuning_steps, tune),
            Stage(self.sampling_steps, sample),
        ]

    def _walk(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> Walk:
        return Walk(self._potential(x, y, context, is_precise=True), _BATCH_SIZE, _with_replacement)

    def run(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> tuple[Posterior, Arrays]:
        """Return the posterior, and the last state of the `Chains` with their `draws`."""
        walk = self._walk(x, y, context)
        spec, dimensions = context.spec, walk.posterior.dimensions
        shape, draws = (self.chains, dimensions), self._draws_a_chain(spec)
        first = {
            "positions": walk.posterior.start(self.chains),
            "velocities": unit(
                np, np.random.default_rng([spec.seed, _VELOCITIES]).normal(size=shape)
            ),
            "step_sizes": np.full(self.chains, _FIRST_STEP_SIZE),
            "lengths": np.full(self.chains, math.sqrt(dimensions)),
            "moments": np.zeros((2, *shape)),  # the positions' sums, and their sums of squares
            "summed": np.array(0),
            "divergences": np.array(0),
            "draws": np.zeros((self.chains, draws, dimensions), np.float32),
            "kept_potentials": np.zeros((self.chains, draws)),
        }
        advance = choose(self.engines, spec, context.device).load("microcanonical")
        stages = [self._start(walk, context), *self._stages(walk, advance, draws)]
        return walk.posterior, walk.run(first, stages, context.monitor)

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        spec = replace(context.spec, seed=(context.seed + _STREAM_SPACING * self.stream) % 2**32)
        posterior, final = self.run(x, y, replace(context, spec=spec))
        every = np.concatenate(final["draws"])
        count = min(spec.evaluation.draws, len(every))
        state = posterior.unpack(every[(np.arange(count) + 1) * len(every) // count - 1])
        if not spec.held_out:  # a candidate's trial is judged by its rows alone
            state |= _diagnose(posterior, final, context)
        self.restore(state | self.measured(y, context.target.support), context)
