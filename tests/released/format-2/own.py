"""A method of a user's that gives only samples, and can be stored."""

import numpy as np

import bnnbench


class Resampled:
    def fit(self, x, y):
        design = np.c_[x, np.ones(len(x))]
        self.weights = np.linalg.lstsq(design, y, rcond=None)[0]
        self.errors = (y - design @ self.weights)[:40]

    def predict(self, x):
        return bnnbench.Samples(np.c_[x, np.ones(len(x))] @ self.weights + self.errors[:, None])

    def state(self):
        return {"weights": self.weights, "errors": self.errors}

    def restore(self, state):
        self.weights, self.errors = state["weights"], state["errors"]
