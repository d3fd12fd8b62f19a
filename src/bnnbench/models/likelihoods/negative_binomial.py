"""Counts whose variance is mean + mean² / shape, with one inferred shape for all rows."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bnnbench.core.errors import UserError
from bnnbench.core.support import Support
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.composite import split_sd
from bnnbench.distributions.histogram import Histogram
from bnnbench.models.likelihoods.base import Likelihood, Unknown

if TYPE_CHECKING:
    from torch import Tensor

# Vague, and reaching as far as counts that are all but Poisson.
_SHAPE = Unknown("shape", least=0.01, shape=0.5, rate=0.002, start=2.0)
_BINS, _GROUPS = 96, 8


def _merged(means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """Merge (draws, rows) into a few groups. Return their two moments, and their sizes."""
    order = means.argsort(axis=0)
    means, variances = (np.take_along_axis(each, order, axis=0) for each in (means, variances))
    groups = np.array_split(np.arange(len(means)), min(len(means), _GROUPS))
    centres = np.array([means[own].mean(axis=0) for own in groups])
    spreads = np.array([variances[own].mean(axis=0) + means[own].var(axis=0) for own in groups])
    return centres, spreads, [len(own) for own in groups]


def _as_histogram(means: np.ndarray, variances: np.ndarray, sizes: list[int]) -> Histogram:
    """Give each count a bin where the counts are small, and several to a bin in a long tail."""
    from scipy.special import gammaln

    sds, place = np.sqrt(variances), np.arange(_BINS + 1)[:, None]
    first = np.floor(np.maximum(means - 8 * sds, 0).min(axis=0))
    last = (means + 8 * sds + 25 * variances / means).max(axis=0)
    roots = np.sqrt(first) + (np.sqrt(last) - np.sqrt(first)) * place / _BINS
    edges = np.maximum(np.floor(roots**2), first + place) - 0.5
    counts, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges, axis=0)
    masses = np.zeros_like(counts)
    for mean, variance, size in zip(means, variances, sizes, strict=True):
        shape = mean / np.maximum(variance / mean - 1, 1e-9)
        logs = gammaln(counts + shape) - gammaln(counts + 1) - counts * np.log1p(shape / mean)
        own = np.exp(logs - logs.max(axis=0)) * widths
        masses += size * own / own.sum(axis=0)
    return Histogram(edges, masses)


@dataclass(frozen=True)
class NegativeBinomial(Likelihood):
    """The network's one output is the logarithm of the mean count, less that of the average."""

    zero: float = 0.0  # a target is zero + step × count
    step: float = 1.0
    log_average: float = 0.0
    log_most: float = math.inf  # beyond twice the largest count, a mean grows only in proportion

    outputs = 1
    kernel = "negative_binomial"

    @classmethod
    def measured(cls, y: np.ndarray, support: Support) -> dict[str, float]:
        if not support.step:
            raise UserError(
                "likelihood = 'negative-binomial' is for counts, in a table and without a "
                "`transform`. Use another, or set `support` to count if the target is one."
            )
        counts = (y - support.low) / support.step
        logs = {"log_average": math.log(counts.mean()), "log_most": math.log(2 * counts.max())}
        return {"zero": support.low, "step": support.step} | logs

    @property
    def unknowns(self) -> dict[str, Unknown]:
        return {"shape": _SHAPE}

    def log_density(self, f: "Tensor", y: "Tensor", **unknowns: Any) -> "Tensor":
        from torch.nn.functional import softplus

        counts, shape = ((y - self.zero) / self.step).round().clamp(min=0).to(f), unknowns["shape"]
        odds = f.squeeze(1) + self.log_average - shape.log()
        ways = (counts + shape).lgamma() - shape.lgamma() - (counts + 1).lgamma()
        return ways - counts * softplus(-odds) - shape * softplus(odds)

    def predictive(self, f: np.ndarray, **unknowns: Any) -> Predictive:
        logs = f[..., 0].astype(float) + self.log_average
        means = np.exp(logs.clip(-30, self.log_most)) * (1 + np.maximum(logs - self.log_most, 0))
        counts = _as_histogram(*_merged(means, means + means**2 / unknowns["shape"]))
        return split_sd(counts, means).rescaled(self.zero, self.step)
