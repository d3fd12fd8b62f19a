"""`auto`'s plain Gaussian process, which is often its best candidate on a few hundred rows."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from bnnbench.methods.context import FitContext
from bnnbench.methods.gp_ard import ArdGaussianProcess, Shape
from bnnbench.methods.shapes import SIDES
from bnnbench.models.likelihoods.base import LOG_ROOT_2_PI

_ROUNDS = 40


@dataclass
class SizedGaussianProcess(ArdGaussianProcess):
    """`gp-ard` on at most 1,000 rows. Each prediction's work grows with their number squared."""

    kernel: Shape = "matern32"
    max_rows: int = 1000
    search_rows: int = 500

    reads = ()

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        """Take rows on a bound to lie beyond it, as a Tobit model does, or no mass would pass ½."""
        from scipy.special import log_ndtr

        super().fit(x, y, context)
        state, (low, high, step) = self._state, context.target.support
        if not (masses := context.target.support.masses(state["y"])):
            return
        # With each such value at its mean given the other rows, a few rounds come near enough.
        factor, latent = self._whitener, state["y"].copy()
        sds = np.einsum("ij,ij->j", factor, factor) ** -0.5
        for _, (name, at) in product(range(_ROUNDS), masses.items()):
            means = (latent - sds**2 * (factor.T @ (factor @ (latent - self._mean))))[at]
            side, edge = SIDES[name], {"low": low + step / 2, "high": high - step / 2}[name]
            z = side * (means - edge) / sds[at]
            beyond = sds[at] * np.exp(-0.5 * z * z - LOG_ROOT_2_PI - log_ndtr(z))
            latent[at] += (means + side * beyond - latent[at]) / 2
        self.restore(state | {"y": latent}, context)

    def summary(self) -> dict[str, float]:
        """Leave out what needs no notice, since the stack's weights judge it."""
        return {n: v for n, v in super().summary().items() if n in ("sigma", "sigma_sd")}
