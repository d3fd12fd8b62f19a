"""An ensemble of microcanonical Langevin chains, each from its own optimised start.

After Sommer et al. (2025). `engines.microcanonical.problem` has the mathematics.
"""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.specs import RunSpec, Size
from bnnbench.distributions.base import Predictive
from bnnbench.engines.choice import choose
from bnnbench.engines.microcanonical import ENGINES
from bnnbench.engines.microcanonical.problem import Problem
from bnnbench.engines.microcanonical.stages import Budget, run_chains
from bnnbench.engines.microcanonical.starts import BATCH_SIZE
from bnnbench.methods.context import FitContext, setting
from bnnbench.methods.costs import Cost
from bnnbench.methods.mixing import settling
from bnnbench.methods.posterior import PosteriorSettings, sampled_summary
from bnnbench.models.networks import Network

_JUDGED_ROWS = 64
_JUDGED_DRAWS = 100  # of each chain, however few the predictions use
_STREAM_SPACING = 1_000_003
_MOST_STEPS = 10**9  # the random generator counts steps in 32 bits
_SECONDS_A_GRADIENT = {True: 1e-4, False: 2e-3}  # beside its arithmetic, by whether it is compiled
# Planning weighs a step against a GPU's replay of a graph, and this method's steps are eager.
_EAGER_SLOWDOWN = 5


def _diagnose(problem: Problem, final: Arrays, context: FitContext) -> dict[str, float]:
    """Of a classifier's outputs, the probability of each row's own class is judged."""
    rows = slice(None, None, math.ceil(len(problem.y) / _JUDGED_ROWS))
    draws = problem.unpack(final["draws"])
    evaluators = (problem.network.evaluator(weights, context) for weights in draws.pop("weights"))
    f = np.stack([outputs(problem.x[rows]) for outputs in evaluators])
    if problem.spec.classifies:
        labels = problem.y[rows]
        f = (f - np.logaddexp.reduce(f, axis=-1, keepdims=True))[..., range(len(labels)), labels]
    overall = np.dstack([final["log_likelihoods"], *draws.values()])
    return settling(f.reshape(*f.shape[:2], -1), overall) | {
        "divergences": float(final["divergences"]),
        "step_size": float(np.median(final["step_sizes"])),
    }


@dataclass
class Microcanonical(PosteriorSettings):
    chains: int = setting(4, ge=2, le=1000)
    start_steps: int = setting(4000, ge=0, le=_MOST_STEPS)
    tuning_steps: int = setting(4000, ge=20, le=_MOST_STEPS)
    sampling_steps: int = setting(4000, ge=16, le=_MOST_STEPS)
    energy_variance: float = setting(0.005, gt=0, le=1)
    stream: int = setting(0, ge=0, le=1000)  # other random numbers, on the same split

    reads = ("architecture", "sigma", "prior", "evaluation")
    tasks = ("regression", "classes")
    engines = ENGINES
    uses_gpu = True
    brief: ClassVar[dict[str, int]] = {
        "chains": 2,
        "start_steps": 10,
        "tuning_steps": 40,
        "sampling_steps": 16,
    }

    def _budget(self, spec: RunSpec) -> Budget:
        wanted = max(math.ceil(spec.evaluation.draws / self.chains), _JUDGED_DRAWS)
        steps = (self.start_steps, self.tuning_steps, self.sampling_steps)
        return Budget(self.chains, *steps, self.energy_variance, min(wanted, self.sampling_steps))

    def objection(self, spec: RunSpec) -> str | None:
        if self.stream and spec.architecture.use:  # it is built under the run's own seed
            return "`stream` is for the built-in networks. Remove it, and use more seeds."
        return super().objection(spec)

    def cost(self, spec: RunSpec, size: Size) -> Cost:
        network = Network.of(spec, size.inputs, self.noise_model(spec).outputs).for_estimates
        parameters = self.chains * network.weight_count
        gradients = 2 * (self.tuning_steps + self.sampling_steps)
        rows = gradients * size.train_rows + self.start_steps * BATCH_SIZE
        products = self.chains * network.multiplication_count
        is_compiled = choose(ENGINES, spec, "cpu").is_compiled
        return Cost(
            seconds=(gradients + self.start_steps) * _SECONDS_A_GRADIENT[is_compiled],
            bytes=parameters * (200 + 12 * self._budget(spec).draws),
            flops=6 * products * rows,
            parameters=parameters,
            step_multiplications=products * size.train_rows // _EAGER_SLOWDOWN,
        )

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        seed = (context.seed + _STREAM_SPACING * self.stream) % 2**32
        spec, budget = replace(context.spec, seed=seed), self._budget(context.spec)
        floor = self.floor_for(y)
        problem = Problem(x, y, spec, self.noise_model(spec, floor), self.temperature)
        engine, for_start = choose(ENGINES, spec, context.device).load("dynamics"), None
        if spec.prior and spec.prior.family == "hierarchical":
            # Its own optimum switches off whatever is not useful yet, and that stays off.
            plain = replace(spec, prior=replace(spec.prior, family=None))
            for_start = engine(replace(problem, spec=plain), context)
        final = run_chains(problem, engine(problem, context), budget, context.monitor, for_start)
        every = np.concatenate(final["draws"])
        count = min(spec.evaluation.draws, len(every))
        state = problem.unpack(every[(np.arange(count) + 1) * len(every) // count - 1])
        if not spec.held_out:  # a candidate's trial is judged by its rows alone
            state |= {name: np.array(v) for name, v in _diagnose(problem, final, context).items()}
        self.restore(state | floor, context)

    def restore(self, state: Arrays, context: FitContext) -> None:
        self._state, self._fixed_sigma = state, context.sigma
        self._predict = self.predictor(state, context)

    def predict(self, x: np.ndarray) -> Predictive:
        return self._predict(x)

    def state(self) -> Arrays:
        """`weights`, and any `sigma` and `df`, by draw, chain after chain; and the diagnostics."""
        return self._state

    def summary(self) -> dict[str, float]:
        return sampled_summary(self._state, self._fixed_sigma)
