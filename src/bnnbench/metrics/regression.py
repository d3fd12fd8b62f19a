"""Scores of a predictive distribution of numbers.

A proper score exists twice. Under the prefix `mixture_` it is that of the full distribution.
Without a prefix it is that of a Gaussian with the same mean and variance, as in the source works.
"""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from bnnbench.core.errors import UndefinedError
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.mixture import Normal
from bnnbench.metrics import intervals
from bnnbench.metrics.intervals import finite_sd
from bnnbench.metrics.metric import Metric

FULL = "mixture_"


def _rmse_terms(predictive: Predictive, y: np.ndarray) -> np.ndarray:
    """Return the squared errors, through the tangent of the square root at their mean."""
    squares = (y - predictive.mean) ** 2
    rmse = np.sqrt(squares.mean())
    return (rmse + squares / rmse) / 2 if 0 < rmse < np.inf else squares


def _part_mean(name: str, predictive: Predictive, y: np.ndarray) -> float:
    if (part := getattr(predictive, name)) is None:
        raise UndefinedError("Its SD is not split into parts.")
    return part.mean()


@lru_cache(maxsize=1)  # the scores of one split come in a row
def _gaussian(predictive: Predictive) -> Predictive:
    sd = finite_sd(predictive)
    return Normal(predictive.mean, sd).with_moments(predictive.mean, sd)


def _of_the_gaussian(function: Callable, predictive: Predictive, y: np.ndarray) -> np.ndarray:
    return function(_gaussian(predictive), y)


_PROPER = {
    "log_likelihood": Metric(lambda p, y: p.log_density(y), "higher", is_signed=True),
    "crps": Metric(lambda p, y: p.crps(y), "lower"),
}
GAUSSIAN_METRICS = {
    name: metric._replace(function=partial(_of_the_gaussian, metric.function))
    for name, metric in (_PROPER | intervals.metrics(intervals.PERCENTS)).items()
}
_FULL_METRICS = {
    FULL + name: metric
    for name, metric in (_PROPER | intervals.metrics((intervals.MAIN_PERCENT,))).items()
}
# These need more of a distribution than its moments and the log density of its targets.
NEED_A_SHAPE = _FULL_METRICS.keys() - {f"{FULL}log_likelihood"}
METRICS = {
    "rmse": Metric(_rmse_terms, "lower"),
    "mae": Metric(lambda p, y: np.abs(y - p.mean), "lower"),
    **GAUSSIAN_METRICS,
    "predictive_sd_mean": Metric(lambda p, y: finite_sd(p).mean(), has_terms=False),
    "predictive_sd_min": Metric(lambda p, y: finite_sd(p).min(), has_terms=False),
    "predictive_sd_max": Metric(lambda p, y: finite_sd(p).max(), has_terms=False),
    "epistemic_sd_mean": Metric(partial(_part_mean, "epistemic_sd"), has_terms=False),
    "noise_sd_mean": Metric(partial(_part_mean, "noise_sd"), has_terms=False),
    **_FULL_METRICS,
}
