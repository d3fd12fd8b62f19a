"""A distribution that is known only by samples of the target."""

import numpy as np
from numpy.typing import ArrayLike

from bnnbench.core.arrays import TINY, Arrays
from bnnbench.core.errors import UserCodeError
from bnnbench.distributions.atoms import Atoms
from bnnbench.distributions.base import Predictive, checked


class Samples(Predictive):
    """Draws of the target itself, noise included, as (samples, rows). They have no density."""

    def __init__(self, values: ArrayLike) -> None:
        self.values = checked("the samples", values)
        if self.values.ndim != 2 or len(self.values) < 2:
            raise UserCodeError(
                f"the samples must be (2 or more samples, rows), not {self.values.shape}."
            )
        self.mean = self.values.mean(axis=0)
        self.sd = np.maximum(self.values.std(axis=0, ddof=1), TINY)

    def log_density(self, y: ArrayLike) -> np.ndarray:
        if self._knows("log_density", y):  # a kind that was stored as samples may have had one
            return self.known["log_density"]
        self._lacks("density")

    def cdf(self, y: ArrayLike) -> np.ndarray:
        return (self.values <= np.asarray(y)).mean(axis=0)

    def quantile(self, p: ArrayLike) -> np.ndarray:
        return np.quantile(self.values, np.asarray(p), axis=0)

    def sample(self, n: int, seed: int = 0) -> np.ndarray:
        chosen = np.random.default_rng(seed).integers(len(self.values), size=(n, len(self)))
        return np.take_along_axis(self.values, chosen, axis=0)

    def crps(self, y: np.ndarray) -> np.ndarray:
        count = len(ordered := np.sort(self.values, axis=0))
        half_spread = (2 * np.arange(count) - count + 1) @ ordered / (count * (count - 1))
        return np.abs(ordered - y).mean(axis=0) - half_spread

    def atoms(self, rows: slice) -> Atoms:
        values = self.values[:, rows].T
        return values, np.broadcast_to(1 / len(self.values), values.shape)

    def rescaled(self, shift: float, scale: float) -> Predictive:
        return Samples(shift + scale * self.values)

    def form(self, total_rows: int) -> Arrays:
        return {"samples": self.values - self.mean}

    @staticmethod
    def from_form(mean: np.ndarray, form: Arrays) -> "Samples":
        return Samples(mean + form["samples"])
