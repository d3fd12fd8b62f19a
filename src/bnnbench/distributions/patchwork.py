"""A mixture whose parts each cover only some rows."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from bnnbench.core.arrays import TINY, log_sum_exp
from bnnbench.core.errors import UndefinedError
from bnnbench.core.support import Support
from bnnbench.distributions.atoms import Atoms
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.composite import Blend
from bnnbench.distributions.warps import Warp

Piece = tuple[np.ndarray, np.ndarray, Predictive]  # rising row numbers, their weights, their part


class Patchwork(Blend):
    """The weights differ by row, and sum to 1 in each."""

    def __init__(self, rows: int, pieces: Sequence[Piece]) -> None:
        self._rows, self._pieces = rows, pieces
        mean = self._summed(lambda part, _: part.mean)
        variance = self._summed(lambda part, at: part.sd**2 + (part.mean - mean[at]) ** 2)
        parts = []
        if all(part.sd_parts for _, _, part in pieces):
            noise = self._summed(lambda part, _: part.sd_parts[1] ** 2)
            parts = [np.sqrt(np.maximum(variance - noise, TINY**2)), np.sqrt(noise)]
        self.with_moments(mean, np.sqrt(variance), parts)

    def _summed(self, function: Callable[[Predictive, np.ndarray], np.ndarray]) -> np.ndarray:
        terms = [(at, weights * function(part, at)) for at, weights, part in self._pieces]
        total = np.zeros((*terms[0][1].shape[:-1], self._rows))
        for at, values in terms:
            total[..., at] += values
        return total

    def cdf(self, y: ArrayLike) -> np.ndarray:
        return self._summed(lambda part, at: part.cdf(np.broadcast_to(y, self._rows)[at]))

    def log_density(self, y: ArrayLike) -> np.ndarray:
        logs = np.full((len(self._pieces), self._rows), -np.inf)
        for own, (at, weights, part) in zip(logs, self._pieces, strict=True):
            with np.errstate(divide="ignore"):
                own[at] = np.log(weights) + part.log_density(np.broadcast_to(y, self._rows)[at])
        return log_sum_exp(logs)

    def cdf_and_density(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        below, density = self._summed(lambda part, at: np.array(part.cdf_and_density(y[:, at])))
        return below, density

    def moments_on(self, support: Support, warp: Warp | None = None) -> np.ndarray:
        own = {id(part): part.moments_on(support, warp) for _, _, part in self._pieces}
        mean = self._summed(lambda part, _: own[id(part)][:, 0])
        variance = self._summed(
            lambda part, at: own[id(part)][:, 1] ** 2 + (own[id(part)][:, 0] - mean[:, at]) ** 2
        )
        return np.stack([mean, np.sqrt(variance)], axis=1)

    def atoms(self, rows: slice) -> Atoms:
        start, stop, _ = rows.indices(self._rows)
        values, masses = [], []
        for at, weights, part in self._pieces:
            if len(at[own := slice(*np.searchsorted(at, [start, stop]))]):
                found, shares = part.atoms(own)
                values.append(np.repeat(self.mean[rows, None], found.shape[1], axis=1))
                masses.append(np.zeros_like(values[-1]))
                values[-1][at[own] - start] = found
                masses[-1][at[own] - start] = shares * weights[own, None]
        return np.hstack(values), np.hstack(masses)

    def quantile(self, p: ArrayLike) -> np.ndarray:
        try:
            found = super().quantile(p)
        except UndefinedError:  # samples have no density to solve with
            found = self.quantiles_of_atoms(np.atleast_1d(p)).reshape(*np.shape(p), -1)
        for at, weights, part in self._pieces:
            if (weights == 1).all():
                found[..., at] = part.quantile(p)
        return found

    def sample(self, n: int, seed: int = 0) -> np.ndarray:
        random, found = np.random.default_rng(seed), np.empty((n, self._rows))
        left = random.random(found.shape)
        for at, weights, part in self._pieces:
            draws = part.sample(n, int(random.integers(2**31)))
            found[:, at] = np.where(left[:, at] >= 0, draws, found[:, at])
            left[:, at] -= weights
        return found
