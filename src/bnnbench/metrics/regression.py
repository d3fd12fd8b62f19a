"""Scores of a predictive distribution of numbers. Each is a function of it and of the targets.

Those without a prefix treat a prediction as a Gaussian of its mean and variance. Those that begin
with `mixture_` are the same scores under the full distribution.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from bnnbench.core.errors import UndefinedError
from bnnbench.core.predictive import Mixture, Predictive, Samples

COVERAGE_PERCENTS = (50, 90, 95)
CALIBRATION_LEVELS = np.arange(1, 100) / 100
_MOST_PAIRED = 32  # components, beyond which a sum over pairs is slower than an integral
_NODES = np.linspace(-9, 9, 181)  # of that integral, before sinh spreads them into the tails


class Metric(NamedTuple):
    function: Callable[[Any, np.ndarray], Any]  # gives one number
    better: Literal["lower", "higher"] | None = None


def _finite_sd(predictive: Predictive) -> np.ndarray:
    if not np.isfinite(predictive.sd).all():
        raise UndefinedError("Its variance is infinite.")
    return predictive.sd


def _z(predictive: Predictive, y: np.ndarray) -> np.ndarray:
    return (y - predictive.mean) / _finite_sd(predictive)


def coverage(predictive: Predictive, y: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The share of the targets inside the Gaussian's central interval of each level."""
    distances = np.sort(np.abs(_z(predictive, y)))
    return np.searchsorted(distances, ndtri(0.5 + levels / 2), side="right") / len(y)


def mixture_coverage(predictive: Predictive, y: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The same, for intervals between the full distribution's quantiles."""
    distances = np.sort(np.abs(predictive.cdf(y) - 0.5))
    return np.searchsorted(distances, levels / 2, side="right") / len(y)


def log_likelihood(predictive: Predictive, y: np.ndarray) -> float:
    """The mean log density of the targets under the Gaussian."""
    z = _z(predictive, y)
    return -np.mean(0.5 * z * z + np.log(predictive.sd)) - 0.5 * math.log(2 * math.pi)


def _mean_distance(z: np.ndarray) -> np.ndarray:
    """E|Z − z| for a standard normal Z."""
    return z * (2 * ndtr(z) - 1) + 2 * np.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)


def crps(predictive: Predictive, y: np.ndarray) -> float:
    """The continuous ranked probability score, E|X − y| − ½ E|X − X′|, of the Gaussian."""
    return np.mean(predictive.sd * (_mean_distance(_z(predictive, y)) - 1 / math.sqrt(math.pi)))


def _half_spread(mixture: Mixture) -> np.ndarray:
    """½ E|X − X′|: in closed form for a few Gaussians, and otherwise as ∫ F (1 − F)."""
    means, scales, weights = mixture.means, mixture.scales, mixture.weights
    if mixture.df is None and len(means) <= _MOST_PAIRED:
        total = (weights**2 * scales).sum(axis=0) / math.sqrt(math.pi)
        for k in range(1, len(means)):
            sd = np.hypot(scales[:k], scales[k])
            distances = sd * _mean_distance((means[:k] - means[k]) / sd)
            total += weights[k] * (weights[:k] * distances).sum(axis=0)
        return total
    unit = (weights * np.hypot(scales, means - mixture.mean)).sum(axis=0)
    below = np.array([mixture.cdf(mixture.mean + unit * math.sinh(t)) for t in _NODES])
    return unit * (np.cosh(_NODES) @ (below * (1 - below))) * (_NODES[1] - _NODES[0])


def mixture_crps(predictive: Predictive, y: np.ndarray) -> float:
    """The same score, of the full distribution."""
    if isinstance(predictive, Samples):
        count = len(ordered := np.sort(predictive.values, axis=0))
        half_spread = (2 * np.arange(count) - count + 1) @ ordered / (count * (count - 1))
        return np.mean(np.abs(ordered - y).mean(axis=0) - half_spread)
    assert isinstance(predictive, Mixture)
    z, df = predictive.standardised(y), np.inf if predictive.df is None else predictive.df
    tails = np.exp(predictive.standard_log_density(z)) * (1 + z * z / df) / (1 - 1 / df)
    distances = predictive.scales * (z * (2 * predictive.standard_cdf(z) - 1) + 2 * tails)
    return np.mean((predictive.weights * distances).sum(axis=0) - _half_spread(predictive))


def _interval_metrics(prefix: str, covered: Callable[..., np.ndarray]) -> dict[str, Metric]:
    def error(predictive: Predictive, y: np.ndarray) -> float:
        return np.abs(covered(predictive, y, CALIBRATION_LEVELS) - CALIBRATION_LEVELS).mean()

    shares = {
        f"{prefix}coverage_{percent}": Metric(partial(covered, levels=np.array(percent / 100)))
        for percent in COVERAGE_PERCENTS
    }
    return shares | {f"{prefix}calibration_error": Metric(error, "lower")}


def _part_mean(name: str, predictive: Predictive, y: np.ndarray) -> float:
    if (part := getattr(predictive, name)) is None:
        raise UndefinedError("Its SD is not split into parts.")
    return part.mean()


METRICS = {
    "rmse": Metric(lambda p, y: np.sqrt(np.mean((y - p.mean) ** 2)), "lower"),
    "mae": Metric(lambda p, y: np.abs(y - p.mean).mean(), "lower"),
    "log_likelihood": Metric(log_likelihood, "higher"),
    "mixture_log_likelihood": Metric(lambda p, y: p.log_density(y).mean(), "higher"),
    "crps": Metric(crps, "lower"),
    **_interval_metrics("", coverage),
    "predictive_sd_mean": Metric(lambda p, y: _finite_sd(p).mean()),
    "predictive_sd_min": Metric(lambda p, y: _finite_sd(p).min()),
    "predictive_sd_max": Metric(lambda p, y: _finite_sd(p).max()),
    "epistemic_sd_mean": Metric(partial(_part_mean, "epistemic_sd")),
    "noise_sd_mean": Metric(partial(_part_mean, "noise_sd")),
}
# These need the distribution's components, which runs of format 1 did not keep.
SHAPE_METRICS = {
    "mixture_crps": Metric(mixture_crps, "lower"),
    **_interval_metrics("mixture_", mixture_coverage),
}
