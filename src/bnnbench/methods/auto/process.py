"""The Gaussian process that guides `auto`, in time that grows only in proportion to the rows.

Its kernel is a sum of four: a smooth Matérn 5/2 and a rough Matérn 1/2, each with a length for
every input; a linear one; and an additive one, made of ramps. The smooth part follows the trend,
and the rough part follows neighbours, such as houses in one street. A long table is cut into cells
of near rows. They share the kernel, and each is solved exactly, with the rows around it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.methods.auto.inputs import Scaling, fit_ramps, with_ramps
from bnnbench.methods.context import FitContext

MOST_SOLVED, _MOST_A_CELL = 3000, 2000  # rows: a cell's with those around it, and its own
MOST_SEARCHED, MOST_TRIALS = 800, 60
_MOST_INPUTS = 300
_RAMPED_COLUMNS, _RAMPS_EACH = 20, 16
_NEIGHBOURS = 3  # a long table's search takes rows in groups of so many near ones
# Logarithms, for the search: the start of the four amplitudes and of σ, and how far each may move.
_FIRST_SIZES, _LEAST_SIZE, _REACH = (0.0, -1.2, -1.0, -1.0, -1.2), -12.0, 5.0
# The prior precision of each logarithm around its start: at least, and times inputs / rows. Many
# lengths could fit the noise of few rows, and then even rows that are left out would look easy.
_LEAST_PRECISION, _PRIOR_PRECISION = 0.5, 20
# A kernel fits the noise of classes, so that even rows that are left out look easy. Each row's
# advice therefore comes from one of so many more kernels, which was fitted without it.
_BLIND_KERNELS = {"regression": 0, "classes": 4}
_JITTER = 1e-10  # of the kernel's variance
_ROUNDED_TIP = 1e-4  # of the rough kernel, in squared lengths, so that it has a slope at 0
# The least distance to a nearest row that counts: this share of the mean one, or this quantile.
# Where groups are left out whole, a new row of a known group is nearer than training ever saw.
_NEAR_SHARE, _NEAR_QUANTILE = 0.1, 0.05


def _squares(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the squared distance of each pair of rows, by one matrix product."""
    left = np.column_stack([a, np.einsum("ij,ij->i", a, a), np.ones(len(a))])
    right = np.column_stack([-2 * b, np.ones(len(b)), np.einsum("ij,ij->i", b, b)])
    found = left @ right.T
    return np.maximum(found, 0, out=found)


def _smooth(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return Matérn 5/2, and its slope by the squared distance."""
    r = np.sqrt(5 * squares)
    decay = np.exp(-r)
    first_terms = (1 + r) * decay
    return first_terms + 5 / 3 * squares * decay, -5 / 6 * first_terms


def _rough(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return Matérn 1/2, and its slope by the squared distance."""
    r = np.sqrt(squares + _ROUNDED_TIP)
    values = np.exp(-r)
    return values, -0.5 * values / r


class SumKernel(NamedTuple):
    lengths: np.ndarray  # (2, inputs): the smooth part's, and the rough part's
    variances: np.ndarray  # of those two, of the linear and the additive part, and of the noise

    @classmethod
    def of(cls, logs: np.ndarray) -> "SumKernel":
        return cls(np.exp(logs[:-5]).reshape(2, -1), np.exp(2 * logs[-5:]))

    def feature_variances(self, features: int) -> np.ndarray:
        """Return the prior variance of the weight of each input, and then of each ramp."""
        inputs = self.lengths.shape[1]
        counts = np.array([inputs, features - inputs])
        return np.repeat(self.variances[2:4] / np.maximum(counts, 1), counts)

    def scaled(self, features: np.ndarray) -> np.ndarray:
        """Return the inputs in units of each Matérn's lengths, as (2, rows, inputs)."""
        return features[:, : self.lengths.shape[1]] / self.lengths[:, None]

    def materns(self, squares: Sequence[np.ndarray]) -> np.ndarray:
        """Return the sum of the two Matérns, in the place of the first one's squared distances."""
        from bnnbench.engines.compiled.matern import add_materns  # loads Numba

        add_materns(*squares, *self.variances[:2], _ROUNDED_TIP)
        return squares[0]

    def completed(self, materns: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Add the other parts and the noise to some rows' `materns`, in place."""
        materns += (features * self.feature_variances(features.shape[1])) @ features.T
        materns.flat[:: len(materns) + 1] += self.variances[-1] + _JITTER * self.variances.sum()
        return materns


def _solved(matrix: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the inverse, its product with the targets, and the log determinant."""
    from scipy.linalg import lapack

    factor, failed = lapack.dpotrf(matrix.T, lower=True)
    if failed:  # rounding, where the lengths are tiny beside the inputs' range
        return _solved(matrix + 1e-6 * np.diag(matrix.diagonal()) + 1e-3 * np.eye(len(y)), y)
    weights, logs = lapack.dpotrs(factor, y, lower=True)[0], np.log(factor.diagonal()).sum()
    lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    inverse = lower + lower.T
    np.fill_diagonal(inverse, lower.diagonal())
    return inverse, weights, 2 * logs


def evidence_loss(
    logs: np.ndarray, features: np.ndarray, y: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return −log p(y) less its constant, averaged over y's columns, and its gradient."""
    kernel = SumKernel.of(logs)
    scaled = kernel.scaled(features)
    shapes = [f(_squares(z, z)) for f, z in zip((_smooth, _rough), scaled, strict=True)]
    materns = kernel.variances[0] * shapes[0][0] + kernel.variances[1] * shapes[1][0]
    pulls, weights, log_determinant = _solved(kernel.completed(materns, features), y)
    pulls -= weights @ (weights.T / y.shape[1])  # twice the loss's slope by the matrix
    inputs, by_length, by_size = kernel.lengths.shape[1], [], []
    for z, (values, slopes) in zip(scaled, shapes, strict=True):
        pairs = pulls * slopes
        np.fill_diagonal(pairs, 0)  # a row's distance from itself does not change
        by_length.append(-2 * (pairs.sum(axis=0) @ z**2 - (z * (pairs @ z)).sum(axis=0)))
        by_size.append(np.einsum("ij,ij->", pulls, values))
    each = (features * (pulls @ features)).sum(axis=0)
    by_size += [own.sum() / max(len(own), 1) for own in np.split(each, [inputs])]
    gradient = np.append(kernel.variances[:2, None] * by_length, [*by_size, pulls.trace()])
    gradient[-5:] *= kernel.variances
    return (np.vdot(y, weights) / y.shape[1] + log_determinant) / 2, gradient


def _searched_rows(z: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
    """Pick the rows to fit the kernel to. A random few of many would all be far apart.

    Copies are left out, since they would make the likelihood grow without limit as σ falls.
    """
    random = np.random.default_rng(seed)
    rows = random.permutation(np.unique(np.column_stack([z, y]), axis=0, return_index=True)[1])
    if len(rows) <= MOST_SEARCHED:
        return rows
    pool, half = rows[: 25 * MOST_SEARCHED], MOST_SEARCHED // 2
    squares = _squares(z[pool[: half // (_NEIGHBOURS - 1)]], z[pool])
    near = pool[squares.argpartition(_NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]].ravel()
    return np.array(list(dict.fromkeys([*near, *pool]))[:MOST_SEARCHED])


def _likeliest(features: np.ndarray, inputs: int, y: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the least loss that the search finds, and the logarithms of that kernel."""
    from scipy.optimize import minimize

    start = np.append(
        np.repeat(np.log(math.sqrt(inputs) * np.array([1, 0.5])), inputs), _FIRST_SIZES
    )
    least = np.append(start[:-5] - _REACH, [_LEAST_SIZE] * 5)
    precision = max(_LEAST_PRECISION, _PRIOR_PRECISION * inputs / len(y))

    def objective(logs: np.ndarray) -> tuple[float, np.ndarray]:
        (loss, gradient), pull = evidence_loss(logs, features, y), precision * (logs - start)
        return (loss + pull @ (logs - start) / 2) / len(y), (gradient + pull) / len(y)

    options, bounds = {"maxfun": MOST_TRIALS, "ftol": 1e-4}, np.array([least, start + _REACH]).T
    found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return found.fun, found.x


def _cells(z: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """Return each row's cell. Plane i divides the rows of node i between nodes 2i and 2i + 1."""
    nodes = np.ones(len(z), int)
    while nodes[0] < len(planes):
        own = planes[nodes]
        nodes = 2 * nodes + (np.einsum("ij,ij->i", z, own[:, :-1]) > own[:, -1])
    return nodes - len(planes)


def _divided(z: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Halve the rows along their widest direction until few are left.

    Returns the planes, each row's cell, and the rows that each cell is solved with.
    """
    count = 2 ** math.ceil(math.log2(len(z) / _MOST_A_CELL)) if len(z) > MOST_SOLVED else 1
    planes, nodes = np.zeros((count, z.shape[1] + 1)), np.ones(len(z), int)
    for node in range(1, count):
        rows = np.flatnonzero(nodes == node)
        centred = z[rows] - z[rows].mean(axis=0)
        direction = np.linalg.eigh(centred.T @ centred)[1][:, -1]
        places = z[rows] @ direction
        planes[node], nodes[rows] = [*direction, np.median(places)], 2 * node
        nodes[rows[places.argsort(kind="stable")[len(rows) // 2 :]]] += 1
    members = []
    for leaf in range(count, 2 * count):
        path = leaf >> np.arange(count.bit_length() - 1)
        walls = planes[path // 2] * (1 - 2 * (path % 2))[:, None]
        beyond = (np.maximum(z @ walls[:, :-1].T - walls[:, -1], 0) ** 2).sum(axis=1)
        members.append(np.sort(np.where(nodes == leaf, -1, beyond).argsort()[:MOST_SOLVED]))
    return planes, nodes - count, np.array(members)


def _left_out(
    kernel: SumKernel, features: np.ndarray, y: np.ndarray, folds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Solve one cell. Return its weights, and each row's predictions and distance without its fold.

    Leaving a block out has a closed form (Rasmussen and Williams 2006, eq. 5.12).
    """
    squares = [_squares(z, z) for z in kernel.scaled(features)]
    inverse, weights, _ = _solved(kernel.completed(kernel.materns(squares), features), y)
    predictions, farthest = y.copy(), squares[1].max()
    for held in (np.flatnonzero(folds == fold) for fold in np.unique(folds)):
        predictions[held] -= np.linalg.solve(inverse[np.ix_(held, held)], weights[held])
        squares[1][np.ix_(held, held)] = farthest
    return weights, np.column_stack([predictions, np.sqrt(squares[1].min(axis=1))])


class GuidingProcess:
    """Predicts each column of the target, and then how far a row lies from the training rows."""

    def __init__(self, state: Arrays) -> None:
        self.state, self._scaling = state, Scaling.from_arrays(state, "process.")
        self._kernel = kernel = SumKernel.of(state["process.logs"])
        self._ramps, self._weights = state["process.ramps"][:, 1:], state["process.weights"]
        features, members = with_ramps(state["process.x"], self._ramps), state["process.members"]
        self._scaled, self.outputs = kernel.scaled(features), self._weights.shape[2]
        slopes = [features[rows].T @ own for rows, own in zip(members, self._weights, strict=True)]
        self._slopes = kernel.feature_variances(features.shape[1])[:, None] * slopes

    @classmethod
    def fitted(
        cls, x: np.ndarray, y: np.ndarray, folds: np.ndarray, context: FitContext
    ) -> "tuple[GuidingProcess, np.ndarray]":
        """Return it, and what it says of each training row without the rows of that row's fold."""
        plain = Scaling.by_importance(x, y, context, _MOST_INPUTS)
        columns = context.target.as_columns(y).astype(float)
        columns = (columns - columns.mean(axis=0)) / (math.sqrt(columns.var(axis=0).mean()) or 1)
        searched, logged = _searched_rows(plain(x), columns, context.seed), plain.unskewed(x)

        def search(scaling: Scaling) -> tuple[float, np.ndarray, Scaling, np.ndarray]:
            ramps = fit_ramps(z := scaling(x), scaling.factors, _RAMPED_COLUMNS, _RAMPS_EACH)
            features = with_ramps(z[searched], ramps)
            return *_likeliest(features, z.shape[1], columns[searched]), scaling, ramps

        tried = map(search, [plain, logged] if logged.knees.any() else [plain])
        _, logs, scaling, ramps = min(tried, key=lambda each: each[0])
        features, kernel = with_ramps(z := scaling(x), ramps), SumKernel.of(logs)
        relevances = np.sqrt(kernel.variances[:2] @ kernel.lengths**-2.0)
        planes, cells, members = _divided(z * relevances)
        planes[:, :-1] *= relevances
        weights, found = [], np.empty((len(y), columns.shape[1] + 1))
        for cell, rows in enumerate(members):
            own, said = _left_out(kernel, features[rows], columns[rows], folds[rows])
            found[cells == cell] = said[cells[rows] == cell]
            weights.append(own)
        # Of a long table, the search saw few rows.
        parts = min(_BLIND_KERNELS[context.target.task], folds.max() + 1) * (len(members) == 1)
        for is_held in (folds % parts == part for part in range(parts)):
            if len(rows := searched[~is_held[searched]]):
                blind = SumKernel.of(_likeliest(features[rows], z.shape[1], columns[rows])[1])
                found[is_held, :-1] = _left_out(blind, features, columns, folds)[1][is_held, :-1]
        near = max(_NEAR_SHARE * found[:, -1].mean(), np.quantile(found[:, -1], _NEAR_QUANTILE))
        near = np.array([near or 1.0])
        found[:, -1] = np.log(np.maximum(found[:, -1], near))
        # The ramps get a first column of zeros, since a file cannot hold an empty array.
        state = {"ramps": np.column_stack([np.zeros(5), ramps]), "weights": np.array(weights)}
        state |= {"x": z, "members": members, "planes": planes, "logs": logs, "near": near}
        return cls({f"process.{n}": v for n, v in (state | scaling.arrays()).items()}), found

    def __call__(self, x: np.ndarray) -> np.ndarray:
        z, found = self._scaling(x), np.empty((len(x), self.outputs + 1))
        features, cells = with_ramps(z, self._ramps), _cells(z, self.state["process.planes"])
        for cell in np.unique(cells):
            rows, known = cells == cell, self._scaled[:, self.state["process.members"][cell]]
            squares = list(map(_squares, self._kernel.scaled(features[rows]), known))
            nearest = np.sqrt(squares[1].min(axis=1))
            found[rows, -1] = np.log(np.maximum(nearest, self.state["process.near"]))
            materns = self._kernel.materns(squares)
            found[rows, :-1] = materns @ self._weights[cell] + features[rows] @ self._slopes[cell]
        return found
