"""Mean-field variational inference: a factorised Gaussian over the weights, and a log-normal σ.

`engines.mean_field.problem` has the objective.
"""

import math
from dataclasses import dataclass
from functools import cache, partial
from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from bnnbench.core.predictive import Draws
from bnnbench.core.specs import RunSpec, Size
from bnnbench.core.splits import Arrays, Split
from bnnbench.engines.choice import choose
from bnnbench.engines.mean_field import ENGINES
from bnnbench.engines.mean_field.problem import Problem
from bnnbench.methods.context import FitContext
from bnnbench.methods.costs import Cost, network_cost
from bnnbench.methods.epochs import fit_in_epochs
from bnnbench.models.networks import Network


@cache
def _normal_quantiles(count: int) -> np.ndarray:
    return np.array([NormalDist().inv_cdf((i + 0.5) / count) for i in range(count)])


@dataclass
class MeanField:
    protocol: Literal["standard", "blundell", "thesis"] = "standard"

    reads = ("architecture", "sigma", "prior", "training", "particles", "estimator", "evaluation")
    tasks = ("regression",)
    engines = ENGINES
    uses_gpu = True
    short_name = ""  # the thesis's models are named without it

    def cost(self, spec: RunSpec, size: Size) -> Cost:
        cost, network = network_cost(spec, size), spec.architecture
        if network.depth > 1:
            return cost._replace(gains_from_threads=network.width > 64)
        # The loss is then exact, so the compiled engine takes no particles.
        multiplications = cost.step_multiplications // spec.training.particles
        return cost._replace(step_multiplications=multiplications)

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        problem = Problem(x, y, context.spec, self.protocol)
        trainer = choose(ENGINES, context.spec, context.device).load("trainer")

        def predictor(state: Arrays) -> Any:
            self._adopt(state["parameters"], context)
            return partial(self._draw, draws=context.spec.evaluation.curve_draws)

        state, self.curves = fit_in_epochs(
            lambda state: trainer(problem, state or problem.initial_state(), context),
            predictor,
            Split(x, y),
            context,
        )
        self._adopt(state["parameters"], context)
        self._noise_by_row = True

    def _adopt(self, parameters: np.ndarray, context: FitContext) -> None:
        self._spec, self._parameters = context.spec, parameters
        self._network = Network.of(context.spec, context.inputs)
        sampler = choose(ENGINES, context.spec, context.device).load("sampler")
        self._sampler = sampler(self._network, parameters, context)

    def _log_sigma(self) -> tuple[float, float]:
        """The mean and SD of log σ."""
        if self._spec.sigma.value is not None:
            return math.log(self._spec.sigma.value), 0.0
        mean, log_sd = self._parameters[:, -1].tolist()
        return mean, math.exp(log_sd)

    def _draw(self, x: np.ndarray, first_row: int | None, draws: int) -> Draws:
        mean, variance = self._sampler(x, draws, first_row)
        a, t = self._log_sigma()
        # Evenly spaced quantiles of σ², scaled so that their mean is exactly E[σ²].
        spread = np.exp(2 * t * _normal_quantiles(draws if t else 1))
        noise = math.exp(2 * a + 2 * t * t) * spread / spread.mean()
        return Draws(mean, variance, noise[:, None].astype(np.float32))

    def predict(self, x: np.ndarray, first_row: int = 0) -> Draws:
        """Runs of format 1 drew each row's noise by its place, and go on predicting as they did."""
        return self._draw(x, None if self._noise_by_row else first_row, self._spec.evaluation.draws)

    def state(self) -> Arrays:
        mean, log_sd = self._parameters
        facts = {"inputs": self._network.inputs, "noise_by_row": int(self._noise_by_row)}
        return {"mean": mean, "log_sd": log_sd} | {name: np.array(v) for name, v in facts.items()}

    def restore(self, state: Arrays, context: FitContext) -> None:
        self._adopt(np.stack([state["mean"], state["log_sd"]]), context)
        self._noise_by_row = bool(state.get("noise_by_row", 0))

    def summary(self) -> dict[str, float]:
        a, t = self._log_sigma()
        sigma = self._spec.sigma.value or math.exp(a + t * t / 2)
        sd = np.exp(self._parameters[1, :-1].astype(float))[self._network.prior_variances() > 0]
        return {
            "sigma": sigma,
            "sigma_sd": sigma * math.sqrt(math.expm1(t * t)),
            "weight_sd_mean": sd.mean(),
            "weight_sd_min": sd.min(),
            "weight_sd_max": sd.max(),
        }
