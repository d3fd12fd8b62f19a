"""Scores of a predictive distribution of numbers. Each is a function of it and of the targets.

Those without a prefix treat a prediction as a Gaussian of its mean and variance. Those that begin
with `mixture_` are the same scores under the full distribution.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from bnnbench.core.errors import UndefinedError
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.mixture import mean_distance
from bnnbench.metrics import intervals
from bnnbench.metrics.intervals import finite_sd
from bnnbench.metrics.metric import Metric, averaged

CALIBRATION_LEVELS = np.arange(1, 100) / 100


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


def crps(predictive: Predictive, y: np.ndarray) -> np.ndarray:
    """The continuous ranked probability score, E|X − y| − ½ E|X − X′|, of the Gaussian."""
    return predictive.sd * (mean_distance(_z(predictive, y)) - 1 / math.sqrt(math.pi))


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
    "mixture_crps": averaged(lambda p, y: p.crps(y), "lower"),
    "mixture_calibration_error": Metric(partial(_calibration_error, mixture_coverage), "lower"),
    **intervals.MIXTURE_METRICS,
}
