"""The method that the released docs/development.md shows, word for word."""

from dataclasses import dataclass

import numpy as np

from bnnbench.methods.interface import Fit, Mixture


def design(x):
    return np.column_stack([x, np.ones(len(x))])


@dataclass
class Posterior:
    mean: np.ndarray
    covariance: np.ndarray
    sigma: np.ndarray

    def mixture(self, x, draws, first_row):
        """Gaussian components of y, each array (components, rows). Here there is one."""
        variance = np.sum(design(x) @ self.covariance * design(x), axis=1)
        return Mixture((design(x) @ self.mean)[None], variance[None], self.sigma[None, None] ** 2)

    def arrays(self):
        return vars(self)

    def summary(self):
        return {"sigma": float(self.sigma)}


def fit(data, spec, context):
    x, sigma = design(data.train.x), spec.sigma.value
    covariance = np.linalg.inv(x.T @ x / sigma**2 + np.eye(x.shape[1]))
    mean = covariance @ x.T @ data.train.y / sigma**2
    return Fit(Posterior(mean, covariance, np.array(sigma)), curves={})


def restore(arrays, spec, context):
    return Posterior(**arrays)
