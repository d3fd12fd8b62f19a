"""What can be said without looking at the inputs. A model that is no better has learnt nothing."""

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.draws import Draws
from bnnbench.distributions.probabilities import Probabilities
from bnnbench.methods.context import FitContext
from bnnbench.methods.costs import Cost


class Mean:
    """The training targets' mean and variance, or each class's share with half a row added."""

    reads = ()
    tasks = ("regression", "classes")

    def cost(self, spec: object, size: object) -> Cost:
        return Cost()

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        if classes := len(context.spec.classes):
            rows = np.bincount(y, minlength=classes) + 0.5
            self._state = {"shares": rows / rows.sum()}
        else:
            self._state = {"moments": np.array([y.mean(), y.var(ddof=1) / len(y), y.var(ddof=1)])}

    def state(self) -> Arrays:
        return self._state

    def restore(self, state: Arrays) -> None:
        self._state = state

    def predict(self, x: np.ndarray) -> Predictive:
        if "shares" in self._state:
            return Probabilities(np.tile(self._state["shares"], (len(x), 1)))
        mean, its_variance, noise = self._state["moments"]
        return Draws(np.full((1, len(x)), mean), its_variance, noise)
