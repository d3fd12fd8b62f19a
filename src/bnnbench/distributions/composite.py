"""Distributions that are made of others, of any kind: a weighted blend, and chunks of rows."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from bnnbench.core.arrays import Arrays, log_sum_exp
from bnnbench.core.support import Support
from bnnbench.distributions.atoms import Atoms
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.warps import Warp

P = TypeVar("P", bound=Predictive)


def blended_moments(
    parts: Sequence[Predictive], weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Return a blend's mean, its SD and that SD's parts. Disagreement counts as epistemic."""

    def average(values: Sequence[np.ndarray]) -> np.ndarray:
        return np.tensordot(weights, values, axes=1)

    mean = average([part.mean for part in parts])
    between = average([(part.mean - mean) ** 2 for part in parts])
    sd = np.sqrt(between + average([part.sd**2 for part in parts]))
    if not all(part.sd_parts for part in parts):
        return mean, sd, []
    epistemic, noise = average([np.square(part.sd_parts) for part in parts])
    return mean, sd, [np.sqrt(between + epistemic), np.sqrt(noise)]


def split_sd(predictive: P, means: np.ndarray) -> P:
    """Tell the epistemic SD from the noise, given each posterior draw's means as (draws, rows)."""
    epistemic = np.minimum(means.std(axis=0), predictive.sd)
    parts = [epistemic, np.sqrt(predictive.sd**2 - epistemic**2)]
    return predictive.with_moments(predictive.mean, None, parts)


class Blend(Predictive):
    """A mixture of distributions of the same rows. Its weights are positive and sum to 1."""

    def __init__(self, parts: Sequence[Predictive], weights: np.ndarray) -> None:
        self._parts, self._weights = parts, weights
        self.with_moments(*blended_moments(parts, weights))

    def log_density(self, y: ArrayLike) -> np.ndarray:
        each = np.array([part.log_density(y) for part in self._parts])
        return log_sum_exp(each + np.log(self._weights)[:, None])

    def cdf(self, y: ArrayLike) -> np.ndarray:
        return self._weights @ np.array([part.cdf(y) for part in self._parts])

    def atoms(self, rows: slice) -> Atoms:
        values, weights = zip(*(part.atoms(rows) for part in self._parts), strict=True)
        return np.hstack(values), np.hstack([*map(np.multiply, self._weights, weights)])

    def cdf_and_density(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        below, density = np.tensordot(self._weights, [p.cdf_and_density(y) for p in self._parts], 1)
        return below, density

    def moments_on(self, support: Support, warp: Warp | None = None) -> np.ndarray:
        means, sds = np.stack([part.moments_on(support, warp) for part in self._parts], 2).swapaxes(
            0, 1
        )
        mean = self._weights @ means
        variance = self._weights @ (sds**2 + (means - mean[:, None]) ** 2)
        return np.stack([mean, np.sqrt(variance)], axis=1)

    def quantile(self, p: ArrayLike) -> np.ndarray:
        return self._solved(p)

    def crps(self, y: np.ndarray) -> np.ndarray:
        return self.crps_of_atoms(y)

    def form(self, total_rows: int) -> Arrays:
        return self.form_of_atoms()

    def sample(self, n: int, seed: int = 0) -> np.ndarray:
        random = np.random.default_rng(seed)
        each = np.array([part.sample(n, int(random.integers(2**31))) for part in self._parts])
        chosen = random.choice(len(each), (1, n, len(self)), p=self._weights)
        return np.take_along_axis(each, chosen, axis=0)[0]


def blend(parts: Sequence[Predictive], weights: np.ndarray) -> Predictive:
    """Mix distributions of the same rows, in closed form where their kind has one."""
    if len(parts) == 1:
        return parts[0]
    return parts[0].blended(parts, weights) or Blend(parts, weights)


class Chunked(Predictive):
    """The distributions of consecutive chunks of rows, as one."""

    def __init__(self, chunks: Sequence[Predictive]) -> None:
        self._chunks = chunks
        mean, sd, *parts = np.hstack([[c.mean, c.sd, *c.sd_parts] for c in chunks])
        self.with_moments(mean, sd, parts)

    def _at_targets(self, function: str, y: ArrayLike) -> np.ndarray:
        starts = np.cumsum([len(chunk) for chunk in self._chunks])[:-1]
        pairs = zip(self._chunks, np.split(np.broadcast_to(y, len(self)), starts), strict=True)
        return np.concatenate([getattr(chunk, function)(own) for chunk, own in pairs])

    def log_density(self, y: ArrayLike) -> np.ndarray:
        return self._at_targets("log_density", y)

    def cdf(self, y: ArrayLike) -> np.ndarray:
        return self._at_targets("cdf", y)

    def mass(self, y: ArrayLike) -> np.ndarray:
        return self._at_targets("mass", y)

    def crps(self, y: np.ndarray) -> np.ndarray:
        return self._at_targets("crps", y)

    def quantile(self, p: ArrayLike) -> np.ndarray:
        return np.concatenate([chunk.quantile(p) for chunk in self._chunks], axis=-1)

    def sample(self, n: int, seed: int = 0) -> np.ndarray:
        random = np.random.default_rng(seed)
        return np.hstack([chunk.sample(n, int(random.integers(2**31))) for chunk in self._chunks])
