"""`auto`'s sampled networks, which choose their own size, steps and scale of the target."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.specs import Architecture, Evaluation, LayerPrior, Prior, RunSpec, Size
from bnnbench.distributions.base import Predictive
from bnnbench.methods.auto.inputs import Scaling, fit_ramps, with_ramps
from bnnbench.methods.context import FitContext, setting
from bnnbench.methods.costs import Cost
from bnnbench.methods.mclmc import Microcanonical
from bnnbench.methods.posterior import LikelihoodSetting
from bnnbench.methods.shapes import smoothed
from bnnbench.targets import Target

# From so many training rows on: the network, and its chains.
_TIERS = ((0, "2x16", 4), (1500, "2x32", 4), (5000, "3x32", 2))
_USUAL_STEPS, _FEWEST_STEPS = 1500, 20
_TRIAL_SHARE = 0.5  # of the steps. A trial only has to rank its candidate
_MORE_STEPS_BELOW, _MOST_SHARE = 750, 4  # rows. Few rows need Metropolis, whose steps are short
# Of the multiplications in one pass of all chains. Past the first, the steps fall as their cube
# root. Past the second they fall in proportion, which holds the time, down to a least share.
_FULL_BUDGET_UP_TO, _GROWING_TIME_UP_TO, _LEAST_SHARE = 1e7, 1.5e8, 0.04
_START_STEPS = (1500, 60_000)  # two for each row, within these
_MOST_INPUTS, _RAMPED_COLUMNS, _RAMPS_EACH, _RAMP_FACTOR = 200, 8, 6, 0.8
_HIDDEN_VARIANCE = 4.0


@dataclass
class SizedNetwork(LikelihoodSetting):
    """`mclmc`, on inputs and a target that it scales itself."""

    activation: Literal["relu", "tanh", "gelu", "silu"] = "relu"
    family: Literal["gaussian", "laplace", "student-t", "hierarchical"] = "gaussian"
    effort: float = setting(1.0, gt=0, le=1000)  # multiplies its steps
    draws: int = setting(64, ge=2, le=100_000)  # that predict
    ramps: bool = False  # whether the most important inputs also come cut into ramps
    logs: bool = False  # whether long-tailed inputs are on the log scale
    # The prior variances of the first and the last layer's weights, times their number of inputs.
    input_variance: float = setting(2.0, gt=0)
    output_variance: float = setting(2.0, gt=0)

    reads = ()
    tasks = ("regression", "classes")
    engines = Microcanonical.engines
    brief: ClassVar[dict[str, float]] = {"effort": 0.005}

    def _scale(self, y: np.ndarray, context: FitContext) -> tuple[Target, np.ndarray]:
        """Return the scale on which the training targets are least skewed, and their values."""
        smooth, values = smoothed(context.target, y, context.seed)
        unskewed = smooth.unskewed(values)
        if unskewed.is_transformed or context.target.support.masses(y):
            return unskewed, values
        return context.target.scaled_to(y), y

    def _sized(self, spec: RunSpec, rows: int, inputs: int) -> tuple[Microcanonical, RunSpec]:
        """Return the sampler and its settings, for so many inputs before any are added to them."""
        _, name, chains = max(tier for tier in _TIERS if tier[0] <= rows)
        architecture, effort = Architecture.parse(name), self.effort
        work = chains * rows * architecture.parameter_count(inputs)
        share = min(1, (_FULL_BUDGET_UP_TO / min(work, _GROWING_TIME_UP_TO)) ** (1 / 3))
        share = max(share * min(1, _GROWING_TIME_UP_TO / work), _LEAST_SHARE)
        share *= np.clip(_MORE_STEPS_BELOW / rows, 1, _MOST_SHARE)
        effort *= _TRIAL_SHARE if spec.held_out else 1
        steps = max(round(effort * share * _USUAL_STEPS), _FEWEST_STEPS)
        start_steps = round(effort * np.clip(2 * rows, *_START_STEPS))
        prior = Prior(
            LayerPrior(self.input_variance / inputs),
            LayerPrior(_HIDDEN_VARIANCE, per_input=True),
            LayerPrior(self.output_variance, per_input=True),
            family=None if self.family == "gaussian" else self.family,
        )
        network: Any = {"architecture": architecture, "activation": self.activation, "prior": prior}
        sampler = Microcanonical(chains, start_steps, steps, steps, likelihood=self.likelihood)
        return sampler, replace(spec, evaluation=Evaluation(self.draws), **network)

    def cost(self, spec: RunSpec, size: Size) -> Cost:
        inputs = min(size.inputs, _MOST_INPUTS)
        sampler, sized = self._sized(spec, size.train_rows, inputs)
        ramps = self.ramps * _RAMPS_EACH * min(inputs, _RAMPED_COLUMNS)
        return sampler.cost(sized, size._replace(inputs=inputs + ramps))

    def _inputs(self, x: np.ndarray) -> np.ndarray:
        z = self._scaling(x)
        return with_ramps(z, self._own["ramps"]) if "ramps" in self._own else z

    def _sample(self, z: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        inputs = len(self._scaling.columns)
        self._sampler, spec = self._sized(context.spec, len(y), inputs)
        # Kept, so that a stored run means the same under any later recipe.
        self._own["layers"] = np.array([spec.architecture.depth, spec.architecture.width])
        self._sampler.fit(z, y, replace(context, spec=spec, inputs=z.shape[1]))

    def _fit_encoded(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        self._scaling = Scaling.by_importance(x, y, context, _MOST_INPUTS)
        self._scaling = self._scaling.unskewed(x) if self.logs else self._scaling
        factors, columns = _RAMP_FACTOR * self._scaling.factors, self.ramps * _RAMPED_COLUMNS
        if (ramps := fit_ramps(self._scaling(x), factors, columns, _RAMPS_EACH)).size:
            self._own["ramps"] = ramps
        self._sample(self._inputs(x), y, context)

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        self._target, y = self._scale(y, context)
        self._own, context = self._target.state(), replace(context, seen=self._target.as_seen)
        self._fit_encoded(x, self._target.encode(y), context)
        self._own |= self._scaling.arrays()

    def restore(self, state: Arrays, context: FitContext) -> None:
        self._own, self._sampler = state, Microcanonical(likelihood=self.likelihood)
        self._target, self._scaling = context.target.restored(state), Scaling.from_arrays(state)
        architecture = Architecture(*state["layers"].tolist())
        spec = replace(context.spec, architecture=architecture, activation=self.activation)
        inputs = self._inputs(np.zeros((1, context.inputs))).shape[1]
        self._sampler.restore(state, replace(context, spec=spec, inputs=inputs))

    def predict(self, x: np.ndarray) -> Predictive:
        return self._target.decode(self._sampler.predict(self._inputs(x)))

    def sample_distributions(self, x: np.ndarray, n: int, seed: int) -> Iterator[Predictive]:
        return map(
            self._target.decode, self._sampler.sample_distributions(self._inputs(x), n, seed)
        )

    def state(self) -> Arrays:
        return self._sampler.state() | self._own

    def summary(self) -> dict[str, Any]:
        found: Any = self._sampler.summary()
        return self._target.decode_scores(found)
