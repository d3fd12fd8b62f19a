"""Scores of central intervals: how often they cover, for which rows, and at what width."""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from scipy.special import ndtr, ndtri

from bnnbench.core.errors import UndefinedError
from bnnbench.distributions.base import Predictive
from bnnbench.metrics.metric import Metric, averaged

COVERAGE_PERCENTS = (50, 90, 95)
MAIN_PERCENT = 90  # the interval that is looked at more closely
DECILES = range(1, 11)

Levels = Callable[[Predictive, np.ndarray], np.ndarray]
Bounds = Callable[[Predictive, float], tuple[np.ndarray, np.ndarray]]


def finite_sd(predictive: Predictive) -> np.ndarray:
    """A distribution without one has no Gaussian to be scored as."""
    if not np.isfinite(predictive.sd).all():
        raise UndefinedError("Its variance is infinite.")
    return predictive.sd


def gaussian_levels(predictive: Predictive, y: np.ndarray) -> np.ndarray:
    """For each row, the level of the Gaussian's narrowest central interval that has its target."""
    return 2 * ndtr(np.abs(y - predictive.mean) / finite_sd(predictive)) - 1


def mixture_levels(predictive: Predictive, y: np.ndarray) -> np.ndarray:
    """The same, for intervals between the full distribution's quantiles."""
    return 2 * np.abs(predictive.cdf(y) - 0.5)


def _gaussian_bounds(predictive: Predictive, level: float) -> tuple[np.ndarray, np.ndarray]:
    reach = ndtri(0.5 + level / 2) * finite_sd(predictive)
    return predictive.mean - reach, predictive.mean + reach


@lru_cache(maxsize=1)  # a mixture's quantiles take a search, and two scores need them
def _mixture_bounds(predictive: Predictive, level: float) -> tuple[np.ndarray, np.ndarray]:
    return predictive.quantile(0.5 - level / 2), predictive.quantile(0.5 + level / 2)


def _widths(bounds: Bounds, level: float, predictive: Predictive, y: np.ndarray) -> np.ndarray:
    lower, upper = bounds(predictive, level)
    return upper - lower


def _scores(bounds: Bounds, level: float, predictive: Predictive, y: np.ndarray) -> np.ndarray:
    """The width, plus 2 / (1 − level) times the distance by which the target is missed."""
    lower, upper = bounds(predictive, level)
    return upper - lower + 2 / (1 - level) * np.abs(y - np.clip(y, lower, upper))


def by_decile(sd: np.ndarray, is_covered: np.ndarray) -> np.ndarray:
    """The coverage of each tenth of the rows, from the smallest SD to the largest.

    Rows of equal SD share their outcomes, or a constant SD would show the order of the file.
    """
    if len(sd) < len(DECILES):
        raise UndefinedError("There are too few rows for deciles.")
    _, tie, sizes = np.unique(sd, return_inverse=True, return_counts=True)
    ordered = np.repeat(np.bincount(tie, is_covered) / sizes, sizes)
    return np.array([part.mean() for part in np.array_split(ordered, len(DECILES))])


def _coverage_metrics(levels: Levels) -> dict[str, Metric]:
    def covered(percent: int, predictive: Predictive, y: np.ndarray) -> np.ndarray:
        return levels(predictive, y) <= percent / 100

    def binomial_error(percent: int, predictive: Predictive, y: np.ndarray) -> float:
        share = covered(percent, predictive, y).mean()
        return math.sqrt(share * (1 - share) / len(y))

    @lru_cache(maxsize=1)  # ten scores ask for the same rows' deciles
    def deciles(predictive: Predictive, targets: bytes) -> np.ndarray:
        is_covered = covered(MAIN_PERCENT, predictive, np.frombuffer(targets))
        return by_decile(finite_sd(predictive), is_covered)

    def decile(number: int, predictive: Predictive, y: np.ndarray) -> float:
        return deciles(predictive, np.asarray(y, float).tobytes())[number - 1]

    return {
        **{
            f"coverage_{p}": averaged(partial(covered, p), is_share=True) for p in COVERAGE_PERCENTS
        },
        f"coverage_{MAIN_PERCENT}_se": Metric(partial(binomial_error, MAIN_PERCENT)),
        **{f"coverage_{MAIN_PERCENT}_decile_{n}": Metric(partial(decile, n)) for n in DECILES},
    }


def _width_metrics(bounds: Bounds, percents: tuple[int, ...]) -> dict[str, Metric]:
    widths = {f"interval_width_{p}": averaged(partial(_widths, bounds, p / 100)) for p in percents}
    return widths | {
        f"interval_score_{p}": averaged(partial(_scores, bounds, p / 100), "lower")
        for p in percents
    }


METRICS = _coverage_metrics(gaussian_levels) | _width_metrics(_gaussian_bounds, COVERAGE_PERCENTS)
MIXTURE_METRICS = {
    f"mixture_{name}": metric
    for name, metric in (
        _coverage_metrics(mixture_levels) | _width_metrics(_mixture_bounds, (MAIN_PERCENT,))
    ).items()
}
