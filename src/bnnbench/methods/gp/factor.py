"""Cholesky factors of K + σ² I for several σ, in the memory of one matrix."""

import math

import numpy as np
from scipy.linalg import lapack

from bnnbench.core.errors import DivergedError

_BLOCK = 128


class Covariance:
    """K stays in the upper triangle, which LAPACK leaves alone while it factors the lower."""

    def __init__(self, upper: np.ndarray) -> None:
        self._matrix, self._diagonal = upper, upper.diagonal().copy()

    def _factor(self, sigma: float, keep_upper: bool) -> bool:
        """Whether the matrix was positive definite."""
        matrix = self._matrix
        for start in range(0, len(matrix), _BLOCK):
            block, rest = slice(start, start + _BLOCK), slice(start + _BLOCK, None)
            square = np.triu(matrix[block, block])
            matrix[block, block] = square + square.T
            matrix[rest, block] = matrix[block, rest].T
        np.fill_diagonal(matrix, self._diagonal + sigma**2)
        return lapack.dpotrf(matrix, lower=True, clean=not keep_upper, overwrite_a=True)[1] == 0

    def marginal_loss(self, y: np.ndarray, sigma: float) -> float:
        """−log N(y | 0, K + σ² I), or infinity where σ is lost in rounding."""
        if not self._factor(sigma, keep_upper=True):
            return math.inf
        white = lapack.dtrtrs(self._matrix, y, lower=True)[0]
        log_determinant = 2 * np.log(self._matrix.diagonal()).sum()
        return 0.5 * (white @ white + log_determinant + len(y) * math.log(2 * math.pi))

    def into_solution(self, y: np.ndarray, sigma: float) -> tuple[np.ndarray, np.ndarray]:
        """(K + σ² I)⁻¹ y, and L⁻¹ for the factor L. This overwrites K."""
        if not self._factor(sigma, keep_upper=False):
            raise DivergedError(
                f"σ = {sigma:g} is lost in rounding beside the prior's variance. Raise σ, or lower "
                "the prior's variances."
            )
        weights = lapack.dpotrs(self._matrix, y, lower=True)[0]
        return weights, lapack.dtrtri(self._matrix, lower=True, overwrite_c=True)[0]
