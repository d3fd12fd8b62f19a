"""What `laplace`, `sghmc`, `swag` and `ivon` share: settings, costs, and predicting from draws."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.specs import RunSpec, Size
from bnnbench.distributions.base import Predictive
from bnnbench.engines.choice import choose, likelihood_of
from bnnbench.engines.microcanonical.problem import Problem
from bnnbench.engines.minibatch import ENGINES
from bnnbench.engines.minibatch.walk import Walk
from bnnbench.methods.context import FitContext, setting
from bnnbench.methods.costs import Cost
from bnnbench.models.networks import Network

MOST_STEPS = 10**8
_SECONDS_A_STEP = {True: 3e-4, False: 3e-3}  # beside its arithmetic, by whether it is compiled
_EAGER_SLOWDOWN = 5  # of a step on a GPU, against the replay of a graph that planning assumes
_DRAWS = 13  # the seed's stream


def network_of(spec: RunSpec, inputs: int) -> Network:
    """With the outputs that the run's likelihood takes."""
    return Network.of(spec, inputs, likelihood_of(spec).outputs)


def standard_draws(seed: int, count: int, size: int) -> np.ndarray:
    """(count, size) standard normals, whose sample mean is exactly 0 and variance exactly 1.

    Where the draws outnumber the coordinates, these are exactly uncorrelated too. That takes much
    of the sampling error out of a predicted mean and SD.
    """
    z = np.random.default_rng([seed, _DRAWS]).standard_normal((count, size), np.float32)
    z -= z.mean(axis=0)
    if count > size:
        left, _, right = np.linalg.svd(z, full_matrices=False)
        z = left @ right
    if count > 1:
        z /= z.std(axis=0, ddof=1)
    return z


@dataclass
class Minibatch(ABC):
    """Approximates prior × likelihood^(1 / temperature). Predictions have the untempered noise."""

    temperature: float = setting(1.0, gt=0, le=1e6)
    learning_rate: float = setting(0.01, gt=0, le=10)  # Adam's
    batch_size: int = setting(128, ge=1, le=10**6)

    reads: ClassVar[tuple[str, ...]] = ("architecture", "sigma", "prior", "evaluation")
    tasks = ("regression", "classes")
    engines = ENGINES
    uses_gpu = True

    @abstractmethod
    def restore(self, state: Arrays, context: FitContext) -> None:
        self._state = state

    def state(self) -> Arrays:
        return self._state

    def summary(self) -> dict[str, float]:
        return {name: float(value) for name, value in self._state.items() if not value.ndim}

    def _walk(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> Walk:
        spec = context.spec
        problem = Problem(x, y, spec, likelihood_of(spec), self.temperature)
        engine = choose(ENGINES, spec, context.device).load("gradients")(problem, context)
        return Walk(problem, engine, self.batch_size)

    def _cost(self, spec: RunSpec, size: Size, steps: int, chains: int = 1) -> Cost:
        network, batch = network_of(spec, size.inputs).for_estimates, self.batch_size
        batch = chains * min(batch, size.train_rows)
        parameters, activations = chains * network.weight_count, batch * network.unit_count
        products = batch * network.multiplication_count
        return Cost(
            seconds=steps * _SECONDS_A_STEP[choose(ENGINES, spec, "cpu").is_compiled],
            bytes=200 * parameters
            + 64 * activations
            + 20 * spec.evaluation.draws * network.weight_count,
            flops=steps * (6 * products + 200 * parameters),
            parameters=parameters,
            step_activations=activations,
            step_multiplications=products // _EAGER_SLOWDOWN,
        )


def sigma_state(spec: RunSpec, mean: Any, sd: Any = 0.0) -> Arrays:
    """What a state and a summary say of σ. `mean` and `sd` count only where it is inferred."""
    if spec.classifies:
        return {}
    mean, sd = (spec.sigma.value, 0) if spec.sigma.value else (mean, sd)
    return {"sigma": np.array(mean, float).reshape(()), "sigma_sd": np.array(sd, float).reshape(())}


@dataclass
class FromDraws(Minibatch):
    """Predicts by running the network at draws of its weights."""

    @abstractmethod
    def _draws(self, state: Arrays, spec: RunSpec) -> np.ndarray:
        """(draws, weights)."""

    def restore(self, state: Arrays, context: FitContext) -> None:
        super().restore(state, context)
        spec = context.spec
        self._likelihood = likelihood_of(spec)
        draws = self._draws(state, spec).astype(np.float32, copy=False)
        self._outputs = network_of(spec, context.inputs).evaluator(draws, context)

    def predict(self, x: np.ndarray) -> Predictive:
        sigma: Any = self._state.get("sigmas", self._state.get("sigma"))
        unknowns = {name: np.reshape(sigma, (-1, 1)) for name in self._likelihood.unknowns}
        return self._likelihood.predictive(self._outputs(x), **unknowns)
