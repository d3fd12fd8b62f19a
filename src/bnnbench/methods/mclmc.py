"""An ensemble of microcanonical Langevin chains, each from its own optimised start.

After Sommer et al. (2025). `engines.microcanonical.problem` has the mathematics.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from bnnbench.core.predictive import Predictive
from bnnbench.core.specs import RunSpec, Size
from bnnbench.core.splits import Arrays
from bnnbench.engines.choice import choose
from bnnbench.engines.microcanonical import ENGINES
from bnnbench.engines.microcanonical.problem import Problem
from bnnbench.engines.microcanonical.stages import Budget, run_chains
from bnnbench.engines.microcanonical.starts import BATCH_SIZE
from bnnbench.methods.context import FitContext, setting
from bnnbench.methods.costs import Cost
from bnnbench.methods.mixing import settling
from bnnbench.models.likelihoods import AnyLikelihood, Heteroscedastic, Student, likelihood_of
from bnnbench.models.networks import Network

_JUDGED_ROWS = 64
_JUDGED_DRAWS = 100  # of each chain, however few the predictions use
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
class Microcanonical:
    """Samples prior × likelihood^(1 / temperature). Predictions have the untempered noise."""

    likelihood: Literal["gaussian", "student-t", "heteroscedastic"] = "gaussian"
    temperature: float = setting(1.0, gt=0, le=1e6)
    chains: int = setting(4, ge=2, le=1000)
    start_steps: int = setting(4000, ge=0, le=_MOST_STEPS)
    tuning_steps: int = setting(4000, ge=20, le=_MOST_STEPS)
    sampling_steps: int = setting(4000, ge=16, le=_MOST_STEPS)
    energy_variance: float = setting(0.005, gt=0, le=1)

    reads = ("architecture", "sigma", "prior", "evaluation")
    tasks = ("regression", "classes")
    engines = ENGINES
    uses_gpu = True
    brief: ClassVar[dict[str, int]] = {"start_steps": 10, "tuning_steps": 40, "sampling_steps": 16}

    def _likelihood(self, spec: RunSpec, floor: float = 0) -> AnyLikelihood:
        if self.likelihood == "heteroscedastic":
            return Heteroscedastic(floor)
        return Student(spec.sigma.value) if self.likelihood == "student-t" else likelihood_of(spec)

    def _budget(self, spec: RunSpec) -> Budget:
        wanted = max(math.ceil(spec.evaluation.draws / self.chains), _JUDGED_DRAWS)
        steps = (self.start_steps, self.tuning_steps, self.sampling_steps)
        return Budget(self.chains, *steps, self.energy_variance, min(wanted, self.sampling_steps))

    def objection(self, spec: RunSpec) -> str | None:
        if spec.classifies and self.likelihood != "gaussian":
            return f"likelihood = {self.likelihood!r} is for regression. Leave it out for classes."
        if self.likelihood == "heteroscedastic" and spec.sigma.value is not None:
            return (
                f"sigmas = {spec.sigma}, but likelihood = 'heteroscedastic' predicts a σ for each "
                "point. Allowed: inferred."
            )
        return None

    def cost(self, spec: RunSpec, size: Size) -> Cost:
        network = Network.of(spec, size.inputs, self._likelihood(spec).outputs).for_estimates
        parameters = self.chains * network.weight_count
        gradients = 2 * (self.tuning_steps + self.sampling_steps)
        rows = gradients * size.train_rows + self.start_steps * BATCH_SIZE
        products = self.chains * network.multiplication_count
        # Only Gaussian draws are merged before they are stored.
        unmerged = 64 * spec.evaluation.draws * size.rows * (self.likelihood == "student-t")
        is_compiled = choose(ENGINES, spec, "cpu").is_compiled
        return Cost(
            seconds=(gradients + self.start_steps) * _SECONDS_A_GRADIENT[is_compiled],
            bytes=parameters * (200 + 12 * self._budget(spec).draws) + unmerged,
            flops=6 * products * rows,
            parameters=parameters,
            step_multiplications=products * size.train_rows // _EAGER_SLOWDOWN,
        )

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        spec, budget = context.spec, self._budget(context.spec)
        floor = Heteroscedastic.for_targets(y).floor
        problem = Problem(x, y, spec, self._likelihood(spec, floor), self.temperature)
        dynamics = choose(ENGINES, spec, context.device).load("dynamics")(problem, context)
        final = run_chains(problem, dynamics, budget, context.monitor)
        every = np.concatenate(final["draws"])
        count = min(spec.evaluation.draws, len(every))
        state = problem.unpack(every[(np.arange(count) + 1) * len(every) // count - 1])
        found = _diagnose(problem, final, context)
        if self.likelihood == "heteroscedastic":
            found["least_sigma"] = math.sqrt(floor)
        self.restore(state | {name: np.array(value) for name, value in found.items()}, context)

    def restore(self, state: Arrays, context: FitContext) -> None:
        self._state, self._fixed_sigma = state, context.sigma
        self._model: Any = self._likelihood(context.spec, float(state.get("least_sigma", 0)) ** 2)
        network = Network.of(context.spec, context.inputs, self._model.outputs)
        self._outputs = network.evaluator(state["weights"], context)

    def predict(self, x: np.ndarray) -> Predictive:
        unknowns = {name: self._state[name][:, None] for name in self._model.unknowns}
        return self._model.predictive(self._outputs(x), **unknowns)

    def state(self) -> Arrays:
        """`weights`, and any `sigma` and `df`, by draw, chain after chain; and the diagnostics."""
        return self._state

    def summary(self) -> dict[str, float]:
        state = self._state
        found = {name: float(value) for name, value in state.items() if not value.ndim}
        found |= {name: float(state[name].mean()) for name in self._model.unknowns}
        if self._fixed_sigma:
            return found | {"sigma": self._fixed_sigma, "sigma_sd": 0.0}
        return found | ({"sigma_sd": float(state["sigma"].std(ddof=1))} if "sigma" in state else {})
