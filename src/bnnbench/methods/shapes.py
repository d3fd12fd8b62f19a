"""The shape of a skewed or bounded target, for a method that predicts only a centre and a spread.

Rows at a bound are masses. The rows between are taken to the scale on which they are least skewed,
and their errors there, in units of the spread, are fitted by a few Gaussians. That mixture keeps
the mean right on the way back, as Duan's (1983) smearing does.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from bnnbench.core.support import REAL, Support
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.composite import split_sd
from bnnbench.distributions.mixture import Mixture, spike_beyond
from bnnbench.methods.context import FitContext
from bnnbench.models.likelihoods.base import variance_floor
from bnnbench.targets import Target
from bnnbench.targets.numbers import Numbers

SIDES = {"low": -1, "high": 1}
_FEWEST_BETWEEN, _LEAST_SD_OF_FEW = 10, 0.3
_MOST_COMPONENTS, _MOST_ERRORS = 4, 5000
_LEAST_VARIANCE = 0.01  # of a component, so that none settles on a heap of equal values
_DITHER_STREAM = 5  # of the seed's random numbers


def smoothed(target: Target, y: np.ndarray, seed: int) -> tuple[Target, np.ndarray]:
    """Make counts continuous, for a density to fit: each is spread over what rounds to it.

    The bounds move in to where rounding reaches them, and their rows stay on them.
    """
    low, high, step = target.support
    if not step:
        return target, y
    margin = min(step / 2, (high - low) / 4)  # or two values would become one
    narrowed = Support(low + margin, high - margin)
    dither = np.random.default_rng([seed, _DITHER_STREAM]).uniform(-0.5, 0.5, len(y))
    return Numbers(target.name, support=narrowed), narrowed.onto(y + 2 * margin * dither)


class Pieces(NamedTuple):
    """Training targets, as masses and as values between the bounds."""

    target: Target  # it encodes `values`
    masses: dict[str, np.ndarray]  # for each bound that has one, which rows lie there
    is_between: np.ndarray
    values: np.ndarray  # of every row

    @classmethod
    def of(cls, y: np.ndarray, context: FitContext) -> Self | None:
        """Take the targets apart, unless a plain Gaussian suits them or was asked for."""
        is_free = getattr(context.spec.dataset, "support", "") is None
        is_odd = is_free and context.target.is_far_from_gaussian(y)
        if context.target.support == REAL and not is_odd:
            return None
        target, values = smoothed(context.target, y, context.seed)
        own = target.scaled_to(values) if target.support == REAL else target.unskewed(values)
        masses = target.support.masses(values)
        is_between = ~np.any([np.zeros(len(y), bool), *masses.values()], axis=0)
        found = cls(own, masses, is_between, own.encode(values))
        has_shape = (is_odd or own.is_transformed) and not found.are_few_between
        return found if masses or has_shape else None

    @property
    def are_few_between(self) -> bool:
        return self.is_between.sum() < _FEWEST_BETWEEN

    def overall_shape(self, seed: int) -> np.ndarray:
        """Return the Gaussians that fit the values between the bounds, whatever the inputs."""
        between = self.values[self.is_between]
        if not self.are_few_between:
            return error_shape(between, seed, variance_floor(between))
        between = between if len(between) else self.values
        return np.array([[between.mean()], [max(between.std(), _LEAST_SD_OF_FEW)], [1.0]])


def error_shape(errors: np.ndarray, seed: int, least_variance: float = 0.0) -> np.ndarray:
    """Return the means, SDs and weights of the Gaussians that fit the errors best by the BIC."""
    from sklearn.mixture import GaussianMixture  # slow to load

    if not np.ptp(errors):
        return np.array([errors[:1], [_LEAST_VARIANCE**0.5], [1.0]])
    unit = errors.std()
    some = np.random.default_rng(seed).permutation(errors)[:_MOST_ERRORS, None] / unit
    floor = max(_LEAST_VARIANCE, least_variance / unit**2)
    settings = {"reg_covar": floor, "tol": 1e-4, "max_iter": 1000, "random_state": seed}
    counts = range(1, min(_MOST_COMPONENTS, len(np.unique(some))) + 1)
    best = min(
        (GaussianMixture(n, **settings).fit(some) for n in counts), key=lambda m: m.bic(some)
    )
    sds = np.sqrt(best.covariances_.ravel())
    return np.array([unit * best.means_.ravel(), unit * sds, best.weights_])


def shaped(
    target: Target,
    centres: np.ndarray,
    spreads: np.ndarray,
    shape: np.ndarray,
    masses: Mapping[str, np.ndarray],
) -> Predictive:
    """Put the pieces together. `centres` is (members, rows), and the others are by row."""
    offsets, sds, shares = shape[..., None, None]
    means, scales, weights = (
        np.broadcast_to(each, (len(offsets), *centres.shape)).reshape(-1, centres.shape[1])
        for each in (centres + offsets * spreads, sds * spreads, shares / len(centres))
    )
    between, (low, high, step), spikes = Mixture(means, scales, weights), target.support, []
    edges = {"low": low + step / 2, "high": high - step / 2}
    edges = {name: float(target.encode(np.array(edges[name]))) for name in masses}
    # What the Gaussians have beyond a bound will join its mass, so they get so much more weight.
    leaks = {name: abs((SIDES[name] > 0) - between.cdf(edge)) for name, edge in edges.items()}
    weight = np.maximum(1 - sum(masses.values()), 1e-9) / np.maximum(1 - sum(leaks.values()), 1e-6)
    for name, mass in masses.items():
        rest = np.maximum(mass - weight * leaks[name], 0)
        spikes.append(np.broadcast_arrays(*spike_beyond(edges[name], SIDES[name]), rest))
    whole = map(np.vstack, zip((means, scales, weight * weights), *spikes, strict=True))
    return target.decode(split_sd(Mixture(*whole), centres * np.minimum(weight, 1)))
