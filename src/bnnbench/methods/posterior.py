"""The settings that say which posterior a method approximates, and prediction from its draws."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.specs import RunSpec
from bnnbench.distributions.base import Predictive
from bnnbench.engines.choice import likelihood_of
from bnnbench.methods.context import FitContext, setting
from bnnbench.models.likelihoods import DEFAULT_LIKELIHOOD, LIKELIHOODS, Likelihood, LikelihoodName
from bnnbench.models.likelihoods.base import variance_floor
from bnnbench.models.networks import Network
from bnnbench.targets import target_of


@dataclass(kw_only=True)
class LikelihoodSetting:
    likelihood: LikelihoodName = DEFAULT_LIKELIHOOD

    def floor_for(self, y: np.ndarray) -> Arrays:
        """Return the part of a state that `noise_model` reads: any floor under the noise."""
        if not LIKELIHOODS[self.likelihood].takes("floor"):
            return {}
        return {"least_sigma": np.array(math.sqrt(variance_floor(y)))}

    def noise_model(self, spec: RunSpec, state: Arrays | None = None) -> Likelihood:
        """Return the likelihood, with the floor that a state holds."""
        floor = float((state or {}).get("least_sigma", 0)) ** 2
        return likelihood_of(spec, self.likelihood).given(floor=floor)

    def objection(self, spec: RunSpec) -> str | None:
        name, target = self.likelihood, target_of(spec.dataset)
        if name != DEFAULT_LIKELIHOOD and not target.has_sigma:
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

    def predictor(self, draws: Arrays, context: FitContext) -> Callable[[np.ndarray], Predictive]:
        """From `weights`, and each of the likelihood's unknowns, by draw."""
        likelihood = self.noise_model(context.spec, draws)
        network = Network.of(context.spec, context.inputs, likelihood.outputs)
        outputs = network.evaluator(draws["weights"], context)
        unknowns = {name: draws[name][:, None] for name in likelihood.unknowns}
        return lambda x: likelihood.predictive(outputs(x), **unknowns)


def sampled_summary(draws: Arrays, fixed_sigma: float | None) -> dict[str, float]:
    """A state's single numbers, and the posterior means of the unknowns that it has draws of."""
    found = {name: float(value) for name, value in draws.items() if not value.ndim}
    found |= {name: float(draws[name].mean()) for name in ("sigma", "df") if name in draws}
    if fixed_sigma:
        return found | {"sigma": fixed_sigma, "sigma_sd": 0.0}
    return found | ({"sigma_sd": float(draws["sigma"].std(ddof=1))} if "sigma" in draws else {})
