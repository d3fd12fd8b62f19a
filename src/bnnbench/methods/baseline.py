"""What can be said without looking at the inputs. A model that is no better has learnt nothing."""

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.distributions.base import Predictive
from bnnbench.methods.context import FitContext
from bnnbench.methods.costs import Cost
from bnnbench.targets import TASKS


class Mean:
    """The training targets' mean and variance, or each class's share with half a row added."""

    reads = ()
    tasks = TASKS

    def cost(self, spec: object, size: object) -> Cost:
        return Cost()

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        self._target, self._state = context.target, context.target.summarised(y)

    def state(self) -> Arrays:
        return self._state

    def restore(self, state: Arrays, context: FitContext) -> None:
        self._target, self._state = context.target, state

    def predict(self, x: np.ndarray) -> Predictive:
        return self._target.marginal(self._state, len(x))
