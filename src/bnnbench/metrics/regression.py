"""Scores of a predictive distribution of numbers. Each is a function of it and of the targets.

Those without a prefix treat a prediction as a Gaussian of its mean and variance. Those that begin
with `mixture_` are the same scores under the full distribution.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import ndtr

from bnnbench.core.errors import UndefinedError
from bnnbench.core.predictive import BLOCK_ROWS, Mixture, Predictive, Samples
from bnnbench.metrics import intervals
from bnnbench.metrics.intervals import finite_sd
from bnnbench.metrics.metric import Metric, averaged

CALIBRATION_LEVELS = np.arange(1, 100) / 100
_MOST_PAIRED = 32  # components, beyond which a sum over pairs is slower than an integral
_NODES = np.linspace(-9, 9, 181)  # of that integral, before sinh spreads them into the tails


def _z(predictive: Predictive, y: np.ndarray) -> np.ndarray:
    return (y - predictive.mean) / finite_sd(predictive)


def _rmse(predictive: Predictive, y: np.ndarray) -> float:
    return np.sqrt(np.mean((y - predictive.mean) ** 2))


def _rmse_terms(predictive: Predictive, y: np.ndarray) -> np.ndarray:
    """The squared errors, through the tangent of the square root at their mean."""
    rmse = _rmse(predictive, y)
    return (rmse + (y - predictive.mean) ** 2 / (rmse or 1)) / 2


def _covered(needed: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.sort(needed), levels, side="right") / len(needed)


def coverage(predictive: Predictive, y: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The share of the targets inside the Gaussian's central interval of each level."""
    return _covered(intervals.gaussian_levels(predictive, y), levels)


def mixture_coverage(predictive: Predictive, y: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The same, for intervals between the full distribution's quantiles."""
    return _covered(intervals.mixture_levels(predictive, y), levels)


def _calibration_error(covered: Callable[..., np.ndarray], p: Predictive, y: np.ndarray) -> float:
    return np.abs(covered(p, y, CALIBRATION_LEVELS) - CALIBRATION_LEVELS).mean()


def log_likelihood(predictive: Predictive, y: np.ndarray) -> np.ndarray:
    """The log density of each target under the Gaussian."""
    z = _z(predictive, y)
    return -0.5 * z * z - np.log(predictive.sd) - 0.5 * math.log(2 * math.pi)


def _mean_distance(z: np.ndarray) -> np.ndarray:
    """E|Z − z| for a standard normal Z."""
    return z * (2 * ndtr(z) - 1) + 2 * np.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)


def crps(predictive: Predictive, y: np.ndarray) -> np.ndarray:
    """The continuous ranked probability score, E|X − y| − ½ E|X − X′|, of the Gaussian."""
    return predictive.sd * (_mean_distance(_z(predictive, y)) - 1 / math.sqrt(math.pi))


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
    """The mean of the same score, of the full distribution."""
    return _mixture_crps_terms(predictive, y).mean()


def _mixture_crps_terms(predictive: Predictive, y: np.ndarray) -> np.ndarray:
    if isinstance(predictive, Samples):
        count = len(ordered := np.sort(predictive.values, axis=0))
        half_spread = (2 * np.arange(count) - count + 1) @ ordered / (count * (count - 1))
        return np.abs(ordered - y).mean(axis=0) - half_spread
    if not isinstance(predictive, Mixture):
        raise UndefinedError("It has only intervals.")
    if len(predictive) > BLOCK_ROWS:
        return np.concatenate(
            [_mixture_crps_terms(b, y[rows]) for rows, b in predictive.in_blocks()]
        )
    z, df = predictive.standardised(y), np.inf if predictive.df is None else predictive.df
    tails = np.exp(predictive.standard_log_density(z)) * (1 + z * z / df) / (1 - 1 / df)
    distances = predictive.scales * (z * (2 * predictive.standard_cdf(z) - 1) + 2 * tails)
    return (predictive.weights * distances).sum(axis=0) - _half_spread(predictive)


def _part_mean(name: str, predictive: Predictive, y: np.ndarray) -> float:
    if (part := getattr(predictive, name)) is None:
        raise UndefinedError("Its SD is not split into parts.")
    return part.mean()


METRICS = {
    "rmse": Metric(_rmse, "lower", _rmse_terms),
    "mae": averaged(lambda p, y: np.abs(y - p.mean), "lower"),
    "log_likelihood": averaged(log_likelihood, "higher", is_signed=True),
    "mixture_log_likelihood": averaged(lambda p, y: p.log_density(y), "higher", is_signed=True),
    "crps": averaged(crps, "lower"),
    "calibration_error": Metric(partial(_calibration_error, coverage), "lower"),
    **intervals.METRICS,
    "predictive_sd_mean": Metric(lambda p, y: finite_sd(p).mean()),
    "predictive_sd_min": Metric(lambda p, y: finite_sd(p).min()),
    "predictive_sd_max": Metric(lambda p, y: finite_sd(p).max()),
    "epistemic_sd_mean": Metric(partial(_part_mean, "epistemic_sd")),
    "noise_sd_mean": Metric(partial(_part_mean, "noise_sd")),
}
# These need the distribution's components, which runs of format 1 did not keep.
SHAPE_METRICS = {
    "mixture_crps": Metric(mixture_crps, "lower", _mixture_crps_terms),
    "mixture_calibration_error": Metric(partial(_calibration_error, mixture_coverage), "lower"),
    **intervals.MIXTURE_METRICS,
}
