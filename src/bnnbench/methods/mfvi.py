"""Mean-field variational inference: a factorised Gaussian over the weights, and a log-normal σ.

`engines.mean_field.problem` has the objective.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist
from typing import Literal

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.specs import RunSpec, Size
from bnnbench.core.splits import Split
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.draws import Draws
from bnnbench.engines.choice import choose
from bnnbench.engines.mean_field import ENGINES
from bnnbench.engines.mean_field.problem import MeanFieldProblem, unknown_columns
from bnnbench.methods.context import FitContext
from bnnbench.methods.costs import Cost, network_cost
from bnnbench.methods.epochs import fit_in_epochs
from bnnbench.methods.posterior import PosteriorSettings, sampled_summary
from bnnbench.models.networks import Network

_PREDICTION_STREAM = 1

# A predictor, and what a summary says of the likelihood's unknowns. The predictor's noise follows
# from its rows' places, as is quickest, or with no first row from each row's own inputs.
WithSummary = tuple[Callable[[np.ndarray, int | None], Predictive], dict[str, float]]


@cache
def _normal_quantiles(count: int) -> np.ndarray:
    return np.array([NormalDist().inv_cdf((i + 0.5) / count) for i in range(count)])


def _with_closed_forms(
    state: Arrays, network: Network, context: FitContext, count: int
) -> WithSummary:
    """Sample the earlier layers, and integrate over the last ones and over σ."""
    make_sampler = choose(ENGINES, context.spec, context.device).load("sampler")
    sampler = make_sampler(network, np.stack([state["mean"], state["log_sd"]]), context)
    a, t = float(state["mean"][-1]), math.exp(state["log_sd"][-1])  # log σ is N(a, t²)
    if fixed := context.spec.sigma.value:
        a, t = math.log(fixed), 0.0
    # Evenly spaced quantiles of σ², scaled so that their mean is exactly E[σ²].
    spread = np.exp(2 * t * _normal_quantiles(count if t else 1))
    noise = (math.exp(2 * a + 2 * t * t) * spread / spread.mean())[:, None].astype(np.float32)
    sigma = fixed or math.exp(a + t * t / 2)
    summary = {"sigma": sigma, "sigma_sd": sigma * math.sqrt(math.expm1(t * t))}

    def predict(x: np.ndarray, first_row: int | None) -> Draws:
        means, variances = sampler(x, count, first_row)
        return Draws(means, variances, noise)

    return predict, summary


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
        spec, measured = context.spec, self.measured(y, context.target.support)
        likelihood = self.noise_model(spec, measured)
        problem = MeanFieldProblem(x, y, spec, likelihood, self.temperature, self.protocol)
        trainer = choose(ENGINES, spec, context.device).load("trainer")

        def kept(state: Arrays) -> Arrays:
            mean, log_sd = state["parameters"]
            return {"mean": mean, "log_sd": log_sd, "noise_by_row": np.array(1)} | measured

        state, self.curves = fit_in_epochs(
            lambda state: trainer(problem, state or problem.initial_state(), context),
            lambda state: self._predictor(kept(state), context, spec.evaluation.curve_draws)[0],
            Split(x, y),
            context,
        )
        self.restore(kept(state), context)

    def _predictor(self, state: Arrays, context: FitContext, count: int) -> WithSummary:
        """Predict from `count` draws. Only least squares have closed forms for part of that."""
        spec, likelihood = context.spec, self.noise_model(context.spec, state)
        network = Network.of(spec, context.inputs, likelihood.outputs)
        if likelihood.is_least_squares:
            return _with_closed_forms(state, network, context, count)
        draws = self._drawn(state, context, count, [spec.seed, _PREDICTION_STREAM])
        predict = self.predictor(draws, context)
        return lambda x, first_row: predict(x), sampled_summary(draws, spec.sigma.value)

    def _drawn(self, state: Arrays, context: FitContext, count: int, seeds: list[int]) -> Arrays:
        """Draw all the `weights`, and each of the likelihood's unknowns."""
        likelihood = self.noise_model(context.spec, state)
        noise = np.random.default_rng(seeds).standard_normal(
            (count, len(state["mean"])), np.float32
        )
        drawn, columns = (
            state["mean"] + np.exp(state["log_sd"]) * noise,
            unknown_columns(likelihood),
        )
        draws = {name: state[name] for name in state.keys() - {"mean", "log_sd", "noise_by_row"}}
        for name, unknown in likelihood.unknowns.items():
            draws[name] = unknown.least + np.exp(drawn[:, columns[name]], dtype=float)
        weights = self.network_for(context.spec, context.inputs).weight_count
        return draws | {"weights": drawn[:, :weights]}

    def restore(self, state: Arrays, context: FitContext) -> None:
        self._state, self._context, draws = state, context, context.spec.evaluation.draws
        self._predict, self._summary = self._predictor(state, context, draws)
        network = Network.of(context.spec, context.inputs, self.noise_model(context.spec).outputs)
        sds = np.exp(state["log_sd"][np.flatnonzero(network.prior_variances())], dtype=float)
        for name, value in (("mean", sds.mean()), ("min", sds.min()), ("max", sds.max())):
            self._summary[f"weight_sd_{name}"] = value

    def predict(self, x: np.ndarray, first_row: int = 0) -> Predictive:
        return self._predict(x, None if self._state["noise_by_row"] else first_row)

    def sample_distributions(self, x: np.ndarray, n: int, seed: int) -> Iterator[Predictive]:
        for number in range(n):  # one at a time, since a wide network's weights are many
            draw = self._drawn(self._state, self._context, 1, [seed, _PREDICTION_STREAM, number])
            yield self.predictor(draw, self._context)(x)

    def state(self) -> Arrays:
        return self._state

    def summary(self) -> dict[str, float]:
        return self._summary
