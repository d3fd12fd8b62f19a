"""The distribution of a rising function of another distribution's values."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from bnnbench.core.arrays import TINY, as_array
from bnnbench.distributions import atoms
from bnnbench.distributions.base import Predictive

_LEAST_SD = 1e-6  # of the inner SD: all that lies at a bound has none, which scores divide by


class Mapped(Predictive):
    """A subclass sets `inner` and defines `outward`. The moments are found when they are needed."""

    inner: Predictive

    def outward(self, values: ArrayLike) -> np.ndarray:
        """Apply the function."""
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self.inner)

    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError

    @cached_property
    def _found(self) -> Predictive:
        """The moments. The SD's two parts keep the proportion that they have inside."""
        (mean, sd), inner_sd = self._moments(), as_array(self.inner.sd)
        sd = np.maximum(sd, np.clip(_LEAST_SD * inner_sd, TINY, _LEAST_SD * (1 + np.abs(mean))))
        parts = [as_array(part) * (sd / inner_sd) for part in self.inner.sd_parts]
        return Predictive().with_moments(mean, sd, parts)

    mean = cached_property(lambda self: self._found.mean)
    sd = cached_property(lambda self: self._found.sd)
    epistemic_sd = cached_property(lambda self: self._found.epistemic_sd)
    noise_sd = cached_property(lambda self: self._found.noise_sd)

    def atoms(self, rows: slice) -> atoms.Atoms:
        values, weights = self.inner.atoms(rows)
        return self.outward(values), weights

    def quantile(self, p: ArrayLike) -> np.ndarray:
        return self.outward(self.inner.quantile(p))

    def sample(self, n: int, seed: int = 0) -> np.ndarray:
        return self.outward(self.inner.sample(n, seed))

    def crps(self, y: np.ndarray) -> np.ndarray:
        return self.crps_of_atoms(y)
