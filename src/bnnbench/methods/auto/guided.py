"""The network of `auto` that reads other models' predictions beside the inputs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Context
from bnnbench.core.specs import Architecture, Evaluation, RunSpec, Size
from bnnbench.core.support import REAL
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.probabilities import Probabilities
from bnnbench.methods.auto import process
from bnnbench.methods.auto.guides import Guides
from bnnbench.methods.auto.inputs import Scaling
from bnnbench.methods.auto.network import SizedNetwork
from bnnbench.methods.boosting import Boosting
from bnnbench.methods.context import FitContext
from bnnbench.methods.costs import Cost
from bnnbench.methods.mclmc import Microcanonical

_MOST_INPUTS = 24  # the guides speak for the others
_INPUT_FACTOR, _GUIDE_FACTOR = 0.7, 0.6
_STEP_SHARE = 0.6  # the guides have done the hard part
_BRIEF_BELOW = 0.1  # an effort, which then cuts the guides short too
_POOLS = {"regression": False, "classes": True}
_LINEAR_STEPS = 300
_LINEAR = "linear."  # begins the names of the linear model's arrays


@dataclass
class GuidedNetwork(SizedNetwork):
    """A `SizedNetwork` that also gets what the `Guides` say.

    A network cannot copy an input to many digits, so it gets help. For numbers, it models what the
    guides' weighted sum leaves, unless the target has masses, which a shift would move. For
    classes, half its draws are those of a linear model.
    """

    @property
    def _is_pooled(self) -> bool:
        return _POOLS[self._target.task]

    def _sized(self, spec: RunSpec, rows: int, inputs: int) -> tuple[Microcanonical, RunSpec]:
        shorter = replace(self, effort=_STEP_SHARE * self.effort)
        return SizedNetwork._sized(shorter, spec, rows, inputs)

    def cost(self, spec: RunSpec, size: Size) -> Cost:
        network = super().cost(spec, size._replace(inputs=min(size.inputs, _MOST_INPUTS) + 4))
        trees, cell = Boosting().cost(spec, size), min(size.train_rows, process.MOST_SOLVED)
        searched = min(size.train_rows, process.MOST_SEARCHED)
        flops = process.MOST_TRIALS * (searched + 4000) * searched**2
        flops += 2 * size.train_rows * cell * (cell + 3000)
        memory = network.bytes + 2 * trees.bytes + 56 * cell**2
        return network._replace(flops=network.flops + trees.flops + flops, bytes=memory)

    def _advice(self, said: np.ndarray) -> tuple[np.ndarray, Any]:
        """Return the guides' columns and their weighted sum, from which they are then measured."""
        if "guide_weights" not in self._own:
            return said, None
        sums = said[:, :-1] @ self._own["guide_weights"]
        return np.column_stack([said[:, :-1] - sums[:, None], said[:, -1], sums]), sums

    def _together(self, x: np.ndarray, advice: np.ndarray) -> np.ndarray:
        return np.hstack([_INPUT_FACTOR * self._scaling(x), self._advice_scaling(advice)])

    def _inputs(self, x: np.ndarray) -> np.ndarray:
        return self._together(x, self._advice(self._guides(x))[0])

    def _linear_context(self, context: FitContext, draws: int = 1) -> FitContext:
        spec = replace(context.spec, architecture=Architecture(), evaluation=Evaluation(draws))
        spec = replace(spec, prior=None, held_out=1.0)  # a trial is spared the diagnostics
        inputs = len(self._advice_scaling.columns) - 1
        return replace(context, spec=spec, inputs=inputs, monitor=Context().monitor)

    def _fit_encoded(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        from scipy.optimize import nnls

        self._guides, said = Guides.fitted(x, y, context, min(self.effort / _BRIEF_BELOW, 1))
        self._scaling = Scaling.by_importance(x, y, context, _MOST_INPUTS)
        if not self._is_pooled and not context.target.support.masses(y):
            self._own["guide_weights"] = nnls(said[:, :-1], y)[0]
        advice, sums = self._advice(said)
        if sums is not None:
            self._own["residual_sd"] = np.array([np.std(y - sums) or 1.0])
            y = (y - sums) / self._own["residual_sd"]
            seen: Any = context.target
            context = replace(context, seen=replace(seen, support=REAL))
        even, share = Scaling.even(advice), len(self._scaling.columns) / advice.shape[1]
        self._advice_scaling = even._replace(
            factors=even.factors * _GUIDE_FACTOR * math.sqrt(share)
        )
        self._sample(self._together(x, advice), y, context)
        self._own |= self._guides.state | self._advice_scaling.arrays("advice.")
        if self._is_pooled:
            draws = len(self._sampler.state()["weights"])
            self._linear = Microcanonical(
                2, _LINEAR_STEPS, _LINEAR_STEPS, max(_LINEAR_STEPS, 2 * draws)
            )
            self._linear.fit(self._for_linear(advice), y, self._linear_context(context, draws))
            self._own |= {_LINEAR + name: v for name, v in self._linear.state().items()}

    def _for_linear(self, advice: np.ndarray) -> np.ndarray:
        """Return the guides' predictions, without the remoteness."""
        return (advice - self._advice_scaling.centres)[:, :-1]

    def restore(self, state: Arrays, context: FitContext) -> None:
        self._guides, self._linear = Guides(state, context), Microcanonical()
        self._advice_scaling = Scaling.from_arrays(state, "advice.")
        super().restore(state, context)
        if own := {n.removeprefix(_LINEAR): v for n, v in state.items() if n.startswith(_LINEAR)}:
            self._linear.restore(own, self._linear_context(context))

    def _finished(self, found: Any, sums: np.ndarray | None) -> Predictive:
        if sums is not None:
            found = found.rescaled(sums, float(self._own["residual_sd"][0]))
        return self._target.decode(found)

    def predict(self, x: np.ndarray) -> Predictive:
        advice, sums = self._advice(self._guides(x))
        found: Any = self._sampler.predict(self._together(x, advice))
        if self._is_pooled:
            linear: Any = self._linear.predict(self._for_linear(advice))
            found = Probabilities(np.concatenate([found.members, linear.members]), logs=True)
        return self._finished(found, sums)

    def sample_distributions(self, x: np.ndarray, n: int, seed: int) -> Iterator[Predictive]:
        advice, sums = self._advice(self._guides(x))
        draws = self._sampler.sample_distributions(self._together(x, advice), n, seed)
        if self._is_pooled:
            linear = self._linear.sample_distributions(self._for_linear(advice), n, seed)
            draws = islice(chain.from_iterable(zip(draws, linear, strict=True)), n)
        return (self._finished(each, sums) for each in draws)
