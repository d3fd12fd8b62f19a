"""A stationary Gaussian process with a length scale for each input, by marginal likelihood.

k(x, x') = s² g(r²), with r² = ‖z − z'‖² and z = x / ℓ. For A = K + σ² I and α = A⁻¹ y, the loss has
the derivative Σ W ∘ dA, with W = (A⁻¹ − α αᵀ) / 2 (Rasmussen and Williams 2006, eq. 5.9). Summing
over pairs before inputs gives all length scales from one product, with no array of n² × inputs.

scikit-learn's gradient needs that array, which is why this is written here. The prior on each
logarithm is Gaussian, with a variance of rows / (10 × inputs), around √inputs SDs for a length
scale, the target's SD for the amplitude, and 0.3 of that for σ. The search leaves out copies of a
row whose inputs have no other target, since they drive σ to 0.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Monitor
from bnnbench.core.errors import DivergedError
from bnnbench.core.specs import RunSpec, Size
from bnnbench.core.splits import Split
from bnnbench.methods.context import FitContext, setting
from bnnbench.methods.costs import Cost
from bnnbench.methods.gp import ExactProcess, KernelMatrix, log_sigma_bounds, resumable, subsample
from bnnbench.methods.gp_kernel import in_blocks

Shape = Literal["matern32", "matern52", "rbf"]

_LENGTH_RANGE = (1e-2, 1e4)  # in SDs of the input
_AMPLITUDE_RANGE = (1e-3, 1e2)  # in SDs of the target
_FIRST_SIGMA = 0.3  # likewise
# Each logarithm has a Gaussian prior around its start, of this precision times inputs / rows.
# Without it, a length scale for each of many inputs can explain all the noise of a few rows.
_PRIOR_PRECISION = 10
_JITTER = 1e-10  # of s², on the diagonal, so that any σ can be factored
_MOST_TRIALS = 150
_TOLERANCE = 1e-7  # on the loss of a row, in nats


def _profile(shape: Shape, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return g and its derivative by r², for each pair of scaled rows."""
    from scipy.spatial.distance import cdist  # slow to load, and planning does without

    squares = cdist(left, right, "sqeuclidean")
    if shape == "rbf":
        values = np.exp(-0.5 * squares)
        return values, -0.5 * values
    r = np.sqrt((3 if shape == "matern32" else 5) * squares)
    decay = np.exp(-r)
    first_terms = (1 + r) * decay
    if shape == "matern32":
        return first_terms, -1.5 * decay
    return first_terms + 5 / 3 * squares * decay, -5 / 6 * first_terms


class StationaryKernel(NamedTuple):
    shape: Shape
    lengths: np.ndarray
    variance: float

    @classmethod
    def of(cls, shape: Shape, logs: np.ndarray) -> Self:
        """Build a kernel from the logarithms of each ℓ, then of s and of σ."""
        return cls(shape, np.exp(logs[:-2]), math.exp(2 * logs[-2]))

    def matrix(self, a: np.ndarray, b: np.ndarray | None = None) -> np.ndarray:
        left, right = (x / self.lengths for x in (a, a if b is None else b))

        def block(rows: slice, columns: slice) -> np.ndarray:
            return self.variance * _profile(self.shape, right[columns], left[rows])[0]

        matrix = in_blocks(block, (len(left), len(right)), only_upper=b is None)
        if b is None:
            np.fill_diagonal(matrix, self.variance * (1 + _JITTER))
        return matrix

    def diagonal(self, x: np.ndarray) -> np.ndarray:
        return np.full(len(x), self.variance)


def marginal_loss(logs: np.ndarray, shape: Shape, rows: Split) -> tuple[float, np.ndarray]:
    """Return −log N(y | 0, K + σ² I) and its gradient."""
    from scipy.linalg import lapack

    (x, y), kernel, noise = rows, StationaryKernel.of(shape, logs), math.exp(2 * logs[-1])
    matrix, slopes = _profile(shape, x / kernel.lengths, x / kernel.lengths)
    matrix *= kernel.variance
    np.fill_diagonal(matrix, kernel.variance * (1 + _JITTER) + noise)
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        raise DivergedError("the kernel's matrix cannot be factored. Check the inputs' range.")
    weights = lapack.dpotrs(factor, y, lower=True)[0]
    loss = 0.5 * (y @ weights + len(y) * math.log(2 * math.pi)) + np.log(factor.diagonal()).sum()
    lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    by_sigma = noise * (lower.trace() - weights @ weights)
    by_amplitude = len(y) - y @ weights - by_sigma  # since Σ 2W ∘ A = n − yᵀα
    pairs = (lower + lower.T - np.outer(weights, weights)) * slopes
    np.fill_diagonal(pairs, 0)  # a row's distance from itself does not change
    z = (x - x.mean(axis=0)) / kernel.lengths
    by_length = -2 * kernel.variance * (pairs.sum(axis=0) @ z**2 - (z * (pairs @ z)).sum(axis=0))
    return loss, np.append(by_length, [by_amplitude, by_sigma])


def _likeliest(
    shape: Shape, rows: Split, sigma: float | None, sigma_bounds: np.ndarray, monitor: Monitor
) -> np.ndarray:
    """Maximise the marginal likelihood times the prior by L-BFGS, from one smooth start."""
    from scipy.optimize import minimize

    spreads, scale = rows.x.std(axis=0), rows.y.std() or 1
    spreads[np.ptp(rows.x, axis=0) == 0] = 1
    start = np.log([*spreads * math.sqrt(len(spreads)), scale, sigma or _FIRST_SIGMA * scale])
    bounds = [*np.log([*np.outer(spreads, _LENGTH_RANGE), np.multiply(scale, _AMPLITUDE_RANGE)])]
    bounds.append(start[[-1, -1]] if sigma else sigma_bounds)

    def evaluate(logs: np.ndarray) -> np.ndarray:
        loss, gradient = marginal_loss(logs, shape, rows)
        pull = _PRIOR_PRECISION * len(spreads) / len(rows.y) * (logs - start)
        return np.append(gradient + pull, loss + pull @ (logs - start) / 2)

    look_up = resumable(evaluate, monitor, _MOST_TRIALS)

    def objective(logs: np.ndarray) -> tuple[float, np.ndarray]:
        # The loss is per row, so that the first step, which is the gradient, is not too long.
        found = look_up(logs) / len(rows.y)
        return found[-1] - math.log(scale), found[:-1]

    options = {"maxfun": _MOST_TRIALS, "ftol": _TOLERANCE, "maxcor": 30}
    return minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x


def _without_copies(rows: Split) -> np.ndarray:
    """Return the numbers of the rows that are no copy of an earlier one.

    Copies would make the likelihood grow without limit as σ falls to 0.
    Where an input has several targets, its equal rows are replicates that show σ, and all count.
    """
    _, firsts = np.unique(np.column_stack(rows), axis=0, return_index=True)
    inputs = np.unique(rows.x, axis=0, return_inverse=True)[1].ravel()
    return np.union1d(firsts, np.flatnonzero(np.bincount(inputs[firsts])[inputs] > 1))


@dataclass
class ArdGaussianProcess(ExactProcess):
    kernel: Shape = "matern52"
    max_rows: int = setting(5000, ge=2, le=50_000)  # beyond this, the seed picks a subsample
    search_rows: int = setting(2000, ge=2, le=20_000)  # those that ℓ, s and σ are fitted to

    reads: ClassVar[tuple[str, ...]] = ("sigma",)

    def cost(self, spec: RunSpec, size: Size) -> Cost:
        rows = min(self.max_rows, size.train_rows)
        searched = min(self.search_rows, rows)
        search = _MOST_TRIALS * (searched + 10 * size.inputs + 2000) * searched**2
        flops = search + (rows + size.rows) * rows**2
        return Cost(bytes=16 * rows**2 + 64 * searched**2, flops=flops, rows=searched)

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        rows = subsample(x, y, self.max_rows, context.seed)
        centred = rows.y - rows.y.mean()
        kept = _without_copies(rows)
        few = subsample(rows.x[kept], centred[kept], self.search_rows, context.seed)
        bounds = log_sigma_bounds(centred)
        logs = _likeliest(self.kernel, few, context.sigma, bounds, context.monitor)
        self.restore({"x": rows.x, "y": rows.y, "logs": logs}, context)

    def restore(self, state: Arrays, context: FitContext) -> None:
        self._state, self._mean = state, state["y"].mean()
        self._is_inferred = context.sigma is None
        kernel = StationaryKernel.of(self.kernel, state["logs"])
        rows, sigma = Split(state["x"], state["y"] - self._mean), math.exp(state["logs"][-1])
        self._condition(kernel, KernelMatrix(kernel.matrix(rows.x)), rows, sigma)

    def state(self) -> Arrays:
        return self._state
