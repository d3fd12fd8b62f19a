"""What can be said without looking at the inputs. A model that is no better has learnt nothing."""

from collections.abc import Iterator

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.distributions.base import Predictive
from bnnbench.methods.context import FitContext
from bnnbench.methods.costs import Cost
from bnnbench.methods.shapes import SIDES, Pieces, shaped
from bnnbench.targets import TASKS


class Mean:
    """The training targets' distribution, or each class's share with half a row added.

    Numbers get a Gaussian, unless they have another shape. A model that only has the
    right shape would otherwise seem to have learnt from its inputs.
    """

    reads = ()
    tasks = TASKS

    def cost(self, spec: object, size: object) -> Cost:
        return Cost()

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        if pieces := Pieces.of(y, context):
            shape = pieces.overall_shape(context.seed)
            masses = {name: np.array([is_at.mean()]) for name, is_at in pieces.masses.items()}
            self.restore({"shape": shape} | masses | pieces.target.state(), context)
        else:
            self.restore(context.target.summarised(y), context)

    def state(self) -> Arrays:
        return self._state

    def restore(self, state: Arrays, context: FitContext) -> None:
        self._target, self._state = context.target, state

    def predict(self, x: np.ndarray) -> Predictive:
        state, ones = self._state, np.ones(len(x))
        if "shape" not in state:
            return self._target.marginal(state, len(x))
        masses = {name: state[name] * ones for name in SIDES if name in state}
        return shaped(self._target.restored(state), 0 * ones[None], ones, state["shape"], masses)

    def sample_distributions(self, x: np.ndarray, n: int, seed: int) -> Iterator[Predictive]:
        """Draw the mean of a Gaussian. Any other prediction has no doubt to draw from."""
        if "moments" not in self._state:
            yield self.predict(x)
            return
        mean, its_variance, noise = self._state["moments"]
        for drawn in np.random.default_rng(seed).normal(mean, its_variance**0.5, n):
            yield self._target.marginal({"moments": np.array([drawn, 0, noise])}, len(x))
