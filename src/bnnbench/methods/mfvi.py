"""Mean-field variational inference: a factorised Gaussian over the weights, and a log-normal σ.

`engines.mean_field.problem` has the objective.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.specs import RunSpec, Size
from bnnbench.core.splits import Split
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.draws import Draws
from bnnbench.engines.choice import choose
from bnnbench.engines.mean_field import ENGINES
from bnnbench.engines.mean_field.problem import UNKNOWN_COLUMNS, Problem
from bnnbench.methods.context import FitContext
from bnnbench.methods.costs import Cost, network_cost
from bnnbench.methods.epochs import fit_in_epochs
from bnnbench.methods.posterior import PosteriorSettings, sampled_summary
from bnnbench.models.networks import Network
from bnnbench.models.priors import unknown_priors

_PREDICTION_STREAM = 1


@cache
def _normal_quantiles(count: int) -> np.ndarray:
    return np.array([NormalDist().inv_cdf((i + 0.5) / count) for i in range(count)])


@dataclass
class MeanField(PosteriorSettings):
    protocol: Literal["standard", "blundell", "thesis"] = "standard"

    reads = ("architecture", "sigma", "prior", "training", "particles", "estimator", "evaluation")
    tasks = ("regression",)
    engines = ENGINES
    uses_gpu = True
    short_name = ""  # the thesis's models are named without it

    def cost(self, spec: RunSpec, size: Size) -> Cost:
        cost = network_cost(spec, size, outputs=self.noise_model(spec).outputs)
        network = spec.architecture
        if network.depth > 1:
            return cost._replace(gains_from_threads=network.width > 64)
        # The loss is then exact, so the compiled engine takes no particles.
        multiplications = cost.step_multiplications // spec.training.particles
        return cost._replace(step_multiplications=multiplications)

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        self._floor = self.floor_for(y)
        likelihood = self.noise_model(context.spec, self._floor)
        problem = Problem(x, y, context.spec, self.protocol, self.temperature, likelihood)
        trainer = choose(ENGINES, context.spec, context.device).load("trainer")

        def predictor(state: Arrays) -> Any:
            self._adopt(state["parameters"], context, context.spec.evaluation.curve_draws)
            return self._predict

        state, self.curves = fit_in_epochs(
            lambda state: trainer(problem, state or problem.initial_state(), context),
            predictor,
            Split(x, y),
            context,
        )
        self._adopt(state["parameters"], context, context.spec.evaluation.draws)
        self._noise_by_row = True

    def _adopt(self, parameters: np.ndarray, context: FitContext, draws: int) -> None:
        self._spec, self._parameters = context.spec, parameters
        self._noise_model = self.noise_model(context.spec, self._floor)
        self._network = Network.of(context.spec, context.inputs, self._noise_model.outputs)
        if self.likelihood == "gaussian":
            sampler = choose(ENGINES, context.spec, context.device).load("sampler")
            self._sampler = sampler(self._network, parameters, context)
            self._predict: Callable[[np.ndarray, Any], Predictive] = partial(
                self._draw, draws=draws
            )
        else:
            self._drawn = self._whole_draws(draws)
            predict = self.predictor(self._drawn, context)
            self._predict = lambda x, first_row: predict(x)

    def _whole_draws(self, count: int) -> Arrays:
        """Of the weights and the unknowns, for a likelihood that has no closed form."""
        (mean, log_sd), likelihood = self._parameters, self._noise_model
        random = np.random.default_rng([self._spec.seed, _PREDICTION_STREAM])
        drawn = mean + np.exp(log_sd) * random.standard_normal((count, len(mean)), np.float32)
        least = unknown_priors(likelihood, self._network.prior)[:, 0]
        unknowns = {
            name: each + np.exp(drawn[:, UNKNOWN_COLUMNS[name]], dtype=float)
            for name, each in zip(likelihood.unknowns, least, strict=True)
        }
        return {"weights": drawn[:, : self._network.weight_count]} | unknowns | self._floor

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

    def predict(self, x: np.ndarray, first_row: int = 0) -> Predictive:
        """Runs of format 1 drew each row's noise by its place, and go on predicting as they did."""
        return self._predict(x, None if self._noise_by_row else first_row)

    def state(self) -> Arrays:
        mean, log_sd = self._parameters
        facts = {"inputs": self._network.inputs, "noise_by_row": int(self._noise_by_row)}
        state = {"mean": mean, "log_sd": log_sd} | {n: np.array(v) for n, v in facts.items()}
        return state | self._floor

    def restore(self, state: Arrays, context: FitContext) -> None:
        self._floor = {name: state[name] for name in state.keys() & {"least_sigma"}}
        parameters = np.stack([state["mean"], state["log_sd"]])
        self._adopt(parameters, context, context.spec.evaluation.draws)
        self._noise_by_row = bool(state.get("noise_by_row", 0))

    def summary(self) -> dict[str, float]:
        if self.likelihood == "gaussian":
            a, t = self._log_sigma()
            sigma = self._spec.sigma.value or math.exp(a + t * t / 2)
            found = {"sigma": sigma, "sigma_sd": sigma * math.sqrt(math.expm1(t * t))}
        else:
            found = sampled_summary(self._drawn, self._spec.sigma.value)
        sd = np.exp(
            self._parameters[1, np.flatnonzero(self._network.prior_variances())].astype(float)
        )
        return found | {
            "weight_sd_mean": sd.mean(),
            "weight_sd_min": sd.min(),
            "weight_sd_max": sd.max(),
        }
