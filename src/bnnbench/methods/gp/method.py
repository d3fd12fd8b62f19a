"""Exact Gaussian process regression (Rasmussen and Williams 2006, chapter 2), in float64.

With A = K + σ² I = L Lᵀ, f(x) has the mean kᵀ A⁻¹ y and the variance k(x, x) − ‖L⁻¹ k‖². At
training row i that variance equals σ² − σ⁴ (A⁻¹)_ii, which costs n operations in place of n².
"""

import math

import numpy as np
from scipy.linalg import blas

from bnnbench.core.specs import RunSpec
from bnnbench.core.splits import Split
from bnnbench.methods.gp.factor import Covariance
from bnnbench.methods.gp.kernel import Kernel
from bnnbench.methods.interface import Arrays, Context, Fit, Mixture, Monitor, TrainingData

_SIGMA_RANGE = (1e-4, 2.0)  # as multiples of the targets' root mean square
_LOG_SIGMA_TOLERANCE = 0.01
_MOST_TRIALS = 30


class GaussianProcess:
    def __init__(self, kernel: Kernel, rows: Split, sigma: float, covariance: Covariance) -> None:
        self._kernel, self._rows, self._sigma = kernel, rows, sigma
        self._weights, self._whitener = covariance.into_solution(rows.y, sigma)
        precisions = np.einsum("ij,ij->j", self._whitener, self._whitener)
        variances = sigma**2 - sigma**4 * precisions
        self._known_variances = dict(zip(map(bytes, rows.x), variances.tolist(), strict=True))

    def mixture(self, x: np.ndarray, draws: int, first_row: int) -> Mixture:
        x = np.ascontiguousarray(x, np.float64)
        cross = self._kernel.matrix(self._rows.x, x)
        mean = self._weights @ cross
        variance = np.array([self._known_variances.get(bytes(row), math.nan) for row in x])
        if (new := np.isnan(variance)).any():
            white = blas.dtrmm(1.0, self._whitener, cross[:, new], lower=True, overwrite_b=True)
            variance[new] = self._kernel.diagonal(x[new]) - np.einsum("ij,ij->j", white, white)
        return Mixture(mean[None], np.maximum(variance, 0)[None], np.full((1, 1), self._sigma**2))

    def arrays(self) -> Arrays:
        return {"x": self._rows.x, "y": self._rows.y, "sigma": np.array(self._sigma)}

    def summary(self) -> dict[str, float]:
        return {"sigma": self._sigma, "sigma_sd": 0.0, "rows_used": len(self._rows.y)}


def _subsample(split: Split, spec: RunSpec) -> Split:
    chosen = np.sort(np.random.default_rng(spec.seed).permutation(len(split.y))[: spec.max_rows])
    return Split(*(np.ascontiguousarray(values[chosen], np.float64) for values in split))


def _likeliest_sigma(covariance: Covariance, y: np.ndarray, monitor: Monitor) -> float:
    """Brent's method on log σ. A resumed search retraces its steps from the saved losses."""
    from scipy.optimize import minimize_scalar  # slow to load, and a fixed σ does without

    saved = monitor.resume()
    losses = dict(saved["trials"].tolist()) if saved else {}

    def snapshot() -> Arrays:
        return {"trials": np.array(list(losses.items()))}

    def loss(log_sigma: float) -> float:
        if log_sigma not in losses:
            losses[log_sigma] = covariance.marginal_loss(y, math.exp(log_sigma))
            monitor.report(len(losses), _MOST_TRIALS, losses[log_sigma], snapshot)
        return losses[log_sigma]

    bounds = np.log(np.multiply(_SIGMA_RANGE, math.sqrt(np.mean(y**2)) or 1))
    options = {"xatol": _LOG_SIGMA_TOLERANCE, "maxiter": _MOST_TRIALS}
    with np.errstate(invalid="ignore"):  # an infinite loss spoils a parabola, not the search
        return math.exp(minimize_scalar(loss, bounds=bounds, method="bounded", options=options).x)


def fit(data: TrainingData, spec: RunSpec, context: Context) -> Fit:
    kernel, rows = Kernel(spec), _subsample(data.train, spec)
    covariance = Covariance(kernel.matrix(rows.x))
    sigma = spec.sigma.value or _likeliest_sigma(covariance, rows.y, context.monitor)
    return Fit(GaussianProcess(kernel, rows, sigma, covariance), {})


def restore(arrays: Arrays, spec: RunSpec, context: Context) -> GaussianProcess:
    kernel, rows = Kernel(spec), Split(arrays["x"], arrays["y"])
    return GaussianProcess(kernel, rows, float(arrays["sigma"]), Covariance(kernel.matrix(rows.x)))
