"""The settings that say which posterior a method approximates, and prediction from its draws."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.specs import RunSpec
from bnnbench.core.support import Support
from bnnbench.distributions.base import Predictive
from bnnbench.engines.choice import choose, likelihood_of
from bnnbench.engines.posterior import ENGINES, Potential
from bnnbench.methods.context import FitContext, setting
from bnnbench.models.evaluation import evaluator
from bnnbench.models.likelihoods import DEFAULT_LIKELIHOOD, LIKELIHOODS, Likelihood, LikelihoodName
from bnnbench.models.likelihoods.base import variance_floor
from bnnbench.models.networks import Network
from bnnbench.models.posterior import Posterior
from bnnbench.targets import target_of

_FIELD = "likelihood."  # begins the name of each of a likelihood's fields in a state


def some_draws(stored: int, wanted: int, seed: int) -> list[int]:
    """Pick at most `wanted` of the stored draws, in an order that depends on the seed alone."""
    return np.random.default_rng(seed).permutation(stored)[:wanted].tolist()


class WithLikelihood:
    """A method whose network has a likelihood, which by default is the target's own."""

    likelihood: LikelihoodName = DEFAULT_LIKELIHOOD

    def measured(self, y: np.ndarray, support: Support) -> Arrays:
        """Return what `noise_model` reads from a state: any floor under the noise, and so on."""
        kind = LIKELIHOODS[self.likelihood]
        found = {_FIELD + name: np.array([v]) for name, v in kind.measured(y, support).items()}
        floor = {"least_sigma": np.array(math.sqrt(variance_floor(y)))}
        return found | (floor if kind.takes("floor") else {})

    def noise_model(self, spec: RunSpec, state: Arrays | None = None) -> Likelihood:
        """Return the likelihood, with what a state holds of `measured`."""
        state = state or {}
        fields = {
            n.removeprefix(_FIELD): v.item() for n, v in state.items() if n.startswith(_FIELD)
        }
        floor = float(state.get("least_sigma", 0)) ** 2
        return likelihood_of(spec, self.likelihood).given(floor=floor, **fields)

    def network_for(self, spec: RunSpec, inputs: int) -> Network:
        """Return a run's network, with the outputs that the likelihood takes."""
        return Network.of(spec, inputs, self.noise_model(spec).outputs)

    def predictor(self, draws: Arrays, context: FitContext) -> Callable[[np.ndarray], Predictive]:
        """Predict from draws of the `weights`, and of each of the likelihood's unknowns."""
        likelihood = self.noise_model(context.spec, draws)
        network = self.network_for(context.spec, context.inputs)
        outputs = evaluator(network, draws["weights"], context, is_precise=True)
        unknowns = {name: draws[name].reshape(-1, 1) for name in likelihood.unknowns}
        return lambda x: likelihood.predictive(outputs(x), **unknowns)

    def one_by_one(
        self, draws: Arrays, context: FitContext, x: np.ndarray, n: int, seed: int
    ) -> Iterator[Predictive]:
        """Yield what some of those draws each predict alone."""
        names = ("weights", *self.noise_model(context.spec, draws).unknowns)
        for index in some_draws(len(draws["weights"]), n, seed):
            own = {name: np.atleast_1d(draws[name]) for name in names}
            own = {name: values[[index % len(values)]] for name, values in own.items()}
            yield self.predictor(draws | own, context)(x)


@dataclass(kw_only=True)
class LikelihoodSetting(WithLikelihood):
    """Makes the likelihood a param."""

    likelihood: LikelihoodName = DEFAULT_LIKELIHOOD

    def objection(self, spec: RunSpec) -> str | None:
        name, target = self.likelihood, target_of(spec.dataset)
        if name not in (DEFAULT_LIKELIHOOD, *target.likelihoods):
            return f"likelihood = {name!r} is for regression. Leave it out for {target.noun}."
        if spec.sigma.value is not None and not LIKELIHOODS[name].takes("sigma"):
            return (
                f"sigmas = {spec.sigma}, but likelihood = {name!r} predicts a σ for each point. "
                "Allowed: inferred."
            )
        return None


@dataclass(kw_only=True)
class PosteriorSettings(LikelihoodSetting):
    """The posterior is prior × likelihood^(1 / temperature). Predictions are not tempered."""

    temperature: float = setting(1.0, gt=0, le=1e6)

    takes_any_prior = True


def sampled_summary(draws: Arrays, fixed_sigma: float | None) -> dict[str, float]:
    """Return the posterior mean of each unknown, the SD of σ, and a state's single numbers."""
    names = {name for kind in LIKELIHOODS.values() for name in kind().unknowns}
    found = {name: float(values.mean()) for name, values in draws.items() if name in names}
    if "sigma" in draws:
        found["sigma_sd"] = float(draws["sigma"].std(ddof=1)) if draws["sigma"].size > 1 else 0.0
    found |= {name: float(value) for name, value in draws.items() if not value.ndim}
    return found | ({"sigma": fixed_sigma, "sigma_sd": 0.0} if fixed_sigma else {})


class Approximation(WithLikelihood):
    """A method that approximates a `Posterior`, by an algorithm over its potential."""

    temperature: float

    reads: ClassVar[tuple[str, ...]] = ("architecture", "sigma", "prior", "evaluation")
    tasks: ClassVar[tuple[str, ...]] = ("regression", "classes")
    engines = ENGINES
    uses_gpu = True

    def _potential(
        self, x: np.ndarray, y: np.ndarray, context: FitContext, is_precise: bool
    ) -> Potential:
        spec, measured = context.spec, self.measured(y, context.target.support)
        posterior = Posterior(x, y, spec, self.noise_model(spec, measured), self.temperature)
        engine = choose(ENGINES, spec, context.device).load("potential")
        return engine(posterior, context, is_precise)

    def _draws(self, state: Arrays, spec: RunSpec) -> Arrays:
        """Return the draws that predict: the `weights`, and the likelihood's unknowns."""
        return state

    def _predictor(self, state: Arrays, context: FitContext) -> Callable[[np.ndarray], Predictive]:
        return self.predictor(self._draws(state, context.spec), context)

    def restore(self, state: Arrays, context: FitContext) -> None:
        self._state, self._context, self._fixed_sigma = state, context, context.sigma
        self._predict = self._predictor(state, context)

    def predict(self, x: np.ndarray) -> Predictive:
        return self._predict(x)

    def sample_distributions(self, x: np.ndarray, n: int, seed: int) -> Iterator[Predictive]:
        draws = self._draws(self._state, self._context.spec)
        return self.one_by_one(draws, self._context, x, n, seed)

    def state(self) -> Arrays:
        return self._state

    def summary(self) -> dict[str, float]:
        return sampled_summary(self._state, self._fixed_sigma)
