"""A method in 30 lines: Bayesian ridge regression, in closed form."""

from dataclasses import dataclass

import numpy as np

import bnnbench


@dataclass
class Ridge:
    alpha: float = 1.0  # the constructor's arguments are its `params`

    def fit(self, x, y):  # standardised, so that there is no intercept to fit
        self.inverse = np.linalg.inv(x.T @ x + self.alpha * np.eye(x.shape[1]))
        self.weights = self.inverse @ x.T @ y
        self.noise = np.sqrt(np.mean((y - x @ self.weights) ** 2))

    def predict(self, x):
        leverage = np.sum(x @ self.inverse * x, axis=1)
        return bnnbench.Normal(x @ self.weights, self.noise * np.sqrt(1 + leverage), self.noise)

    # With these two, a run can be loaded again. Without them, it is still scored.
    def state(self):
        return {"inverse": self.inverse, "weights": self.weights, "noise": self.noise}

    def restore(self, state):
        vars(self).update(state)
