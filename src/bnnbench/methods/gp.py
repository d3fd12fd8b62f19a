"""The Gaussian process of an infinitely wide network (Rasmussen and Williams 2006), in float64.

With A = K + σ² I = L Lᵀ, f(x) has the mean kᵀ A⁻¹ y and the variance k(x, x) − ‖L⁻¹ k‖². At
training row i that variance equals σ² − σ⁴ (A⁻¹)_ii, which costs n operations in place of n².
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Monitor
from bnnbench.core.errors import DivergedError, UserError
from bnnbench.core.specs import RunSpec, Size
from bnnbench.core.splits import Split
from bnnbench.distributions.draws import Draws
from bnnbench.methods.context import FitContext, setting
from bnnbench.methods.costs import Cost
from bnnbench.methods.gp_kernel import EXPECTATIONS, NetworkKernel
from bnnbench.models.networks import Network

_BLOCK = 128
_SIGMA_RANGE = (1e-4, 2.0)  # as multiples of the targets' root mean square
_LOG_SIGMA_TOLERANCE = 0.01
_MOST_TRIALS = 30
_MOST_JOINT_ROWS = 10_000


def _lapack() -> Any:
    from scipy.linalg import lapack  # slow to load, and the jobs of other methods do without

    return lapack


class KernelMatrix:
    """Cholesky factors of K + σ² I for several σ, in the memory of one matrix.

    K stays in the upper triangle, which LAPACK leaves alone while it factors the lower.
    """

    def __init__(self, upper: np.ndarray) -> None:
        self._matrix, self._diagonal = upper, upper.diagonal().copy()

    def _factor(self, sigma: float, keep_upper: bool) -> bool:
        """Factor K + σ² I in place, and return whether it was positive definite."""
        matrix = self._matrix
        for start in range(0, len(matrix), _BLOCK):
            block, rest = slice(start, start + _BLOCK), slice(start + _BLOCK, None)
            square = np.triu(matrix[block, block])
            matrix[block, block] = square + square.T
            matrix[rest, block] = matrix[block, rest].T
        np.fill_diagonal(matrix, self._diagonal + sigma**2)
        return _lapack().dpotrf(matrix, lower=True, clean=not keep_upper, overwrite_a=True)[1] == 0

    def marginal_loss(self, y: np.ndarray, sigma: float) -> float:
        """Return −log N(y | 0, K + σ² I), or infinity where σ is lost in rounding."""
        if not self._factor(sigma, keep_upper=True):
            return math.inf
        white = _lapack().dtrtrs(self._matrix, y, lower=True)[0]
        log_determinant = 2 * np.log(self._matrix.diagonal()).sum()
        return 0.5 * (white @ white + log_determinant + len(y) * math.log(2 * math.pi))

    def into_solution(self, y: np.ndarray, sigma: float) -> tuple[np.ndarray, np.ndarray]:
        """Return (K + σ² I)⁻¹ y, and L⁻¹ for the factor L. This overwrites K."""
        if not self._factor(sigma, keep_upper=False):
            raise DivergedError(
                f"σ = {sigma:g} is lost in rounding beside the prior's variance. Raise σ, or lower "
                "the prior's variances."
            )
        weights = _lapack().dpotrs(self._matrix, y, lower=True)[0]
        return weights, _lapack().dtrtri(self._matrix, lower=True, overwrite_c=True)[0]


class Kernel(Protocol):
    def matrix(self, a: np.ndarray, b: np.ndarray | None = None) -> np.ndarray:
        """Return k(a, b) in Fortran order. Without `b`, return the upper triangle of k(a, a)."""

    def diagonal(self, x: np.ndarray) -> np.ndarray: ...


def subsample(x: np.ndarray, y: np.ndarray, most: int, seed: int) -> Split:
    """Pick at most `most` random rows, and return them in their own order and in float64."""
    chosen = np.sort(np.random.default_rng(seed).permutation(len(y))[:most])
    return Split(*(np.ascontiguousarray(values[chosen], np.float64) for values in (x, y)))


def log_sigma_bounds(y: np.ndarray) -> np.ndarray:
    """Return the range in which the logarithm of an inferred σ is searched for."""
    return np.log(np.multiply(_SIGMA_RANGE, math.sqrt(np.mean(y**2)) or 1))


def resumable(evaluate: Callable[[Any], Any], monitor: Monitor, most: int) -> Callable[[Any], Any]:
    """Checkpoint a search's evaluations, so that a resumed search retraces its steps for free.

    `evaluate` maps a point to a loss, or to a gradient followed by a loss.
    """
    saved = monitor.resume()
    trials = list(saved["trials"]) if saved else []  # each is a point and then its results

    def look_up(point: Any) -> np.ndarray:
        size = np.size(point)
        found = next((trial for trial in trials if (trial[:size] == point).all()), None)
        if found is None:
            trials.append(found := np.append(point, evaluate(point)))
            done = min(len(trials), most)
            monitor.report(done, most, found[-1], lambda: {"trials": np.array(trials)})
        return found[size:]

    return look_up


class ExactProcess:
    """The predictions and the summary of a Gaussian process, once it is conditioned on its rows."""

    tasks = ("regression",)
    _mean = 0.0  # of the prior; the rows' targets are given less this
    _is_inferred: bool

    def _condition(
        self, kernel: Kernel, covariance: KernelMatrix, rows: Split, sigma: float
    ) -> None:
        """Solve for the posterior, which overwrites `covariance`."""
        self._kernel, self._rows, self._sigma = kernel, rows, sigma
        self._weights, self._whitener = covariance.into_solution(rows.y, sigma)
        precisions = np.einsum("ij,ij->j", self._whitener, self._whitener)
        variances = sigma**2 - sigma**4 * precisions
        self._known_variances = dict(zip(map(bytes, rows.x), variances.tolist(), strict=True))

    def predict(self, x: np.ndarray) -> Draws:
        from scipy.linalg import blas

        x = np.ascontiguousarray(x, np.float64)
        cross = self._kernel.matrix(self._rows.x, x)
        mean = self._weights @ cross + self._mean
        variance = np.array([self._known_variances.get(bytes(row), math.nan) for row in x])
        if (new := np.isnan(variance)).any():
            white = blas.dtrmm(1.0, self._whitener, cross[:, new], lower=True, overwrite_b=True)
            variance[new] = self._kernel.diagonal(x[new]) - np.einsum("ij,ij->j", white, white)
        return Draws(mean, np.maximum(variance, 0), self._sigma**2)

    def sample_distributions(self, x: np.ndarray, n: int, seed: int) -> Iterator[Draws]:
        """Draw from the rows' exact joint Gaussian, which depends on what other rows there are."""
        x, places = np.unique(np.asarray(x, np.float64), axis=0, return_inverse=True)
        if len(x) > _MOST_JOINT_ROWS:
            raise UserError(
                f"A Gaussian process draws at most {_MOST_JOINT_ROWS:,} distinct rows jointly, and "
                f"these are {len(x):,}. Use fewer."
            )
        cross = self._kernel.matrix(self._rows.x, x)
        white, mean = self._whitener @ cross, self._weights @ cross + self._mean
        factor, order, rank, _ = _lapack().dpstrf(self._kernel.matrix(x) - white.T @ white)
        normals = np.random.default_rng(seed).standard_normal((n, rank))
        draws = mean + (normals @ np.triu(factor[:rank]))[:, order.argsort()]
        return (Draws(each[places], 0.0, self._sigma**2) for each in draws)

    def summary(self) -> dict[str, float]:
        """Report `sigma_at_bound` too if the search for σ ended at either end of its range."""
        summary = {"sigma": self._sigma, "sigma_sd": 0.0, "rows_used": len(self._rows.y)}
        distance = np.abs(log_sigma_bounds(self._rows.y) - math.log(self._sigma)).min()
        if self._is_inferred and distance < 5 * _LOG_SIGMA_TOLERANCE:
            summary["sigma_at_bound"] = 1
        return summary


def _likeliest_sigma(covariance: KernelMatrix, y: np.ndarray, monitor: Monitor) -> float:
    """Maximise the marginal likelihood by Brent's method on log σ."""
    from scipy.optimize import minimize_scalar  # slow to load, and a fixed σ does without

    loss = resumable(lambda log: covariance.marginal_loss(y, math.exp(log)), monitor, _MOST_TRIALS)
    bounds = log_sigma_bounds(y)
    options = {"xatol": _LOG_SIGMA_TOLERANCE, "maxiter": _MOST_TRIALS}
    with np.errstate(invalid="ignore"):  # an infinite loss spoils a parabola, not the search
        found = minimize_scalar(lambda log: loss(log)[0], bounds=bounds, options=options)
    return math.exp(found.x)


@dataclass
class GaussianProcess(ExactProcess):
    max_rows: int = setting(5000, ge=2, le=50_000)  # beyond this, the seed picks a subsample

    reads = ("architecture", "sigma", "prior", "evaluation")

    def objection(self, spec: RunSpec) -> str | None:
        if spec.architecture.use:
            return (
                f"architectures = '{spec.architecture}' is yours, and only a perceptron has a "
                "known kernel. Use one such as 1x50."
            )
        if spec.architecture.depth and spec.activation not in EXPECTATIONS:
            allowed = ", ".join(EXPECTATIONS)
            return (
                f"activation = {spec.activation!r} has no kernel in closed form. Allowed: "
                f"{allowed}."
            )
        return None

    def cost(self, spec: RunSpec, size: Size) -> Cost:
        rows = min(self.max_rows, size.train_rows)
        return Cost(bytes=32 * rows**2, flops=(10 * rows + size.rows) * rows**2, rows=rows)

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        self._solve(subsample(x, y, self.max_rows, context.seed), context.sigma, context)

    def _solve(self, rows: Split, sigma: float | None, context: FitContext) -> None:
        kernel = NetworkKernel(Network.of(context.spec, context.inputs))
        covariance = KernelMatrix(kernel.matrix(rows.x))
        self._is_inferred = context.sigma is None
        sigma = sigma or _likeliest_sigma(covariance, rows.y, context.monitor)
        self._condition(kernel, covariance, rows, sigma)

    def state(self) -> Arrays:
        """Keep the rows but not the factor, whose size is their number squared."""
        return {"x": self._rows.x, "y": self._rows.y, "sigma": np.array(self._sigma)}

    def restore(self, state: Arrays, context: FitContext) -> None:
        self._solve(Split(state["x"], state["y"]), float(state["sigma"]), context)
