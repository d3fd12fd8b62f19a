"""An ensemble of microcanonical Langevin chains, after Sommer et al. (2025).

Adam fits each chain's start, then ε and L are tuned, and then draws are kept. The chains go through
that together, a short stretch at a time. `engines.posterior.chains` has those stages.

A state has the `weights` and each unknown by draw, chain after chain, and the diagnostics.

Unlike its authors' code, this adapts ε every ten steps, aims for a far smaller energy variance than
their 0.1, and leaves out their last phase, which tunes L by effective sample sizes.

`drift` is at least the square of `bias`, and at least 1 if a chain accepts under a tenth of its
steps. A low `r_hat` does not show that the modes have their right weights, or that there are enough
chains.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.specs import RunSpec, Size
from bnnbench.engines.choice import choose
from bnnbench.engines.posterior.chains import ChainPlan
from bnnbench.engines.posterior.walk import State, Walk
from bnnbench.engines.stages import Stage
from bnnbench.methods.context import FitContext, setting
from bnnbench.methods.costs import EAGER_SLOWDOWN, Cost
from bnnbench.methods.mixing import drift, settling
from bnnbench.methods.posterior import Approximation, PosteriorSettings
from bnnbench.models.posterior import Posterior

_BATCH_SIZE, _LEARNING_RATE = 128, 5e-3  # of Adam
_ADJUSTED_BELOW = 500  # rows
_FEWEST_ADJUSTED_STEPS = 2000  # of sampling. A shorter run needs long steps to get anywhere
_USUAL_STEPS = 4000  # of tuning, and of sampling
# Metropolis takes short steps, and with few rows a small compiled network's are cheap.
_STEPS_A_WEIGHT, _MOST_AUTO_STEPS = 70, 35_000  # of tuning. Sampling takes twice as many
_MOST_CHEAP_WEIGHTS = 5000
_LEAST_ACCEPTANCE = 0.1  # below this a chain is stuck, which counts as a drift of 1 nat
_JUDGED_ROWS = 64
_JUDGED_DRAWS = 100  # of each chain, however few the predictions use
_STREAM_SPACING = 1_000_003
_MOST_STEPS = 10**9  # the random generator counts steps in 32 bits
_SECONDS_A_GRADIENT = {True: 1e-4, False: 2e-3}  # beside its arithmetic, by whether it is compiled


def _with_replacement(pool: np.ndarray, size: int, count: int, random: Any) -> np.ndarray:
    return random.choice(pool, (count, size))


@dataclass
class Microcanonical(PosteriorSettings, Approximation):
    chains: int = setting(4, ge=2, le=1000)
    start_steps: int = setting(4000, ge=0, le=_MOST_STEPS)
    tuning_steps: int | Literal["auto"] = setting("auto", ge=20, le=_MOST_STEPS)
    sampling_steps: int | Literal["auto"] = setting("auto", ge=16, le=_MOST_STEPS)
    # Of a step's error, for each coordinate. It sets the step size where nothing is `adjusted`.
    energy_variance: float = setting(0.005, gt=0, le=1)
    stream: int = setting(0, ge=0, le=1000)  # other random numbers, on the same split
    adjusted: bool | Literal["auto"] = "auto"  # whether Metropolis accepts or rejects the steps

    brief: ClassVar[dict[str, int]] = {
        "chains": 2,
        "start_steps": 10,
        "tuning_steps": 40,
        "sampling_steps": 16,
    }

    def _draws_a_chain(self, spec: RunSpec) -> int:
        wanted = max(math.ceil(spec.evaluation.draws / self.chains), _JUDGED_DRAWS)
        return min(wanted, _USUAL_STEPS if self.sampling_steps == "auto" else self.sampling_steps)

    def _is_adjusted(self, rows: int) -> bool:
        can_afford = self.sampling_steps == "auto" or self.sampling_steps >= _FEWEST_ADJUSTED_STEPS
        return rows < _ADJUSTED_BELOW and can_afford if self.adjusted == "auto" else self.adjusted

    def _steps(self, spec: RunSpec, rows: int, inputs: int) -> tuple[int, int]:
        """Return the steps of tuning and of sampling."""
        tuning = sampling = _USUAL_STEPS
        if rows < _ADJUSTED_BELOW and choose(self.engines, spec, "cpu").is_compiled:
            weights = self.network_for(spec, inputs).weight_count
            if weights <= _MOST_CHEAP_WEIGHTS:
                tuning = min(max(_STEPS_A_WEIGHT * weights, tuning), _MOST_AUTO_STEPS)
                sampling = max(2 * min(_STEPS_A_WEIGHT * weights, _MOST_AUTO_STEPS), sampling)
        return (
            tuning if self.tuning_steps == "auto" else self.tuning_steps,
            sampling if self.sampling_steps == "auto" else self.sampling_steps,
        )

    def objection(self, spec: RunSpec) -> str | None:
        if self.stream and spec.architecture.use:  # it is built under the run's own seed
            return "`stream` is for the built-in networks. Remove it, and use more seeds."
        return super().objection(spec)

    def cost(self, spec: RunSpec, size: Size) -> Cost:
        network = self.network_for(spec, size.inputs).for_estimates
        parameters = self.chains * network.weight_count
        gradients = 2 * sum(self._steps(spec, size.train_rows, size.inputs))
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

    def _walk(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> Walk:
        return Walk(self._potential(x, y, context, is_precise=True), _BATCH_SIZE, _with_replacement)

    def run(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> tuple[Posterior, Arrays]:
        """Return the posterior, and the last state of the `Chains` with their `draws`."""
        walk = self._walk(x, y, context)
        spec, rows = context.spec, len(y)
        plan = ChainPlan(
            walk,
            choose(self.engines, spec, context.device).load("microcanonical"),
            *self._steps(spec, rows, x.shape[1]),
            self._draws_a_chain(spec),
            self.energy_variance,
            self._is_adjusted(rows),
        )
        stages = [self._start(walk, context), *plan.stages()]
        stages += [] if plan.is_adjusted or spec.held_out else [plan.check()]
        return walk.posterior, walk.run(plan.first_state(self.chains), stages, context.monitor)

    def _health(self, posterior: Posterior, final: Arrays, context: FitContext) -> Arrays:
        """Return the diagnostics, which are single numbers."""
        x, y, draws = posterior.x, posterior.y, final["draws"]
        weights, *unknowns = posterior.unpack(draws).values()
        fits = np.array([*map(posterior.log_likelihoods, draws, final["kept_potentials"])])
        monitored = posterior.monitored(weights, _JUDGED_ROWS, context)
        found = settling(monitored, np.dstack([fits, *unknowns]))
        found["divergences"] = float(final["divergences"])
        found["step_size"] = float(np.median(final["step_sizes"]))
        first, second = (
            posterior.unpack(np.concatenate(half)) | self.measured(y, context.target.support)
            for half in np.array_split(draws, 2, axis=1)
        )
        change = drift(self.predictor(first, context), self.predictor(second, context), x)
        if self._is_adjusted(len(y)):
            shares = final["accepted"] / self._steps(context.spec, *x.shape)[1]
            is_stuck = shares.min() < _LEAST_ACCEPTANCE
            found |= {"acceptance": shares.mean(), "drift": max(change, float(is_stuck))}
        else:
            cooled = posterior.log_likelihoods(final["positions"], final["potentials"])
            # It is about the logarithm of the factor by which σ is off. Its square is that in nats.
            bias = (cooled.mean() - np.array_split(fits, 4, axis=1)[-1].mean()) / len(y)
            found |= {"bias": bias, "drift": max(change, bias**2)}
        return {name: np.array(value, float) for name, value in found.items()}

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        spec = replace(context.spec, seed=(context.seed + _STREAM_SPACING * self.stream) % 2**32)
        posterior, final = self.run(x, y, replace(context, spec=spec))
        every = np.concatenate(final["draws"])
        count = min(spec.evaluation.draws, len(every))
        state = posterior.unpack(every[(np.arange(count) + 1) * len(every) // count - 1])
        if not spec.held_out:  # a candidate's trial is judged by its rows alone
            state |= self._health(posterior, final, context)
        self.restore(state | self.measured(y, context.target.support), context)
