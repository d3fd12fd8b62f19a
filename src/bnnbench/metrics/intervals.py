"""Scores of central intervals: how often they cover, for which rows, and at what width."""

import math
from functools import lru_cache, partial

import numpy as np

from bnnbench.core.errors import UndefinedError
from bnnbench.distributions.base import Predictive
from bnnbench.metrics.metric import Metric

PERCENTS = (50, 90, 95)
MAIN_PERCENT = 90  # the interval that is looked at more closely
DECILES = range(1, 11)
CALIBRATION_LEVELS = np.arange(1, 100) / 100


def finite_sd(predictive: Predictive) -> np.ndarray:
    """Return the SD, or raise `UndefinedError` if it is infinite for some row."""
    if not np.isfinite(predictive.sd).all():
        raise UndefinedError("Its variance is infinite.")
    return predictive.sd


@lru_cache(maxsize=1)  # every score of coverage asks for them
def _levels(predictive: Predictive, targets: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Return the probability below each row's target, without and with the target itself."""
    up_to = predictive.cdf(y := np.frombuffer(targets))
    return up_to - predictive.mass(y), up_to


def _is_covered(percent: int, predictive: Predictive, y: np.ndarray) -> np.ndarray:
    """Mark the targets that lie in the central interval, whose ends belong to it."""
    below, up_to = _levels(predictive, np.asarray(y, float).tobytes())
    return 2 * np.maximum(below - 0.5, 0.5 - up_to) <= percent / 100


def _share_within(level: float, predictive: Predictive, y: np.ndarray) -> np.ndarray:
    """Like `_is_covered`, but a target with a mass counts by how much of that is within the level.

    A calibrated distribution then has just the level, also on counts (Czado et al. 2009).
    """
    below, up_to = _levels(predictive, np.asarray(y, float).tobytes())
    within = np.minimum(up_to, 0.5 + level / 2) - np.maximum(below, 0.5 - level / 2)
    is_within = 2 * np.abs(up_to - 0.5) <= level
    return np.divide(within.clip(0), up_to - below, out=1.0 * is_within, where=up_to > below)


def coverage(predictive: Predictive, y: np.ndarray) -> np.ndarray:
    """Return the share of the targets within each of `CALIBRATION_LEVELS`."""
    return np.array([_share_within(level, predictive, y).mean() for level in CALIBRATION_LEVELS])


def _calibration_error(predictive: Predictive, y: np.ndarray) -> float:
    return np.abs(coverage(predictive, y) - CALIBRATION_LEVELS).mean()


def _binomial_error(predictive: Predictive, y: np.ndarray) -> float:
    share = _is_covered(MAIN_PERCENT, predictive, y).mean()
    return math.sqrt(share * (1 - share) / len(y))


@lru_cache(maxsize=1)  # ten scores ask for the same rows' deciles
def _by_decile(predictive: Predictive, targets: bytes) -> list[float]:
    """Return the coverage of each tenth of the rows, from the smallest SD to the largest.

    Rows of equal SD share their outcomes, or a constant SD would show the order of the file.
    """
    if len(predictive) < len(DECILES):
        raise UndefinedError("There are too few rows for deciles.")
    is_covered = _share_within(MAIN_PERCENT / 100, predictive, np.frombuffer(targets))
    sizes = np.log(finite_sd(predictive)).round(11)  # SDs that differ only by rounding are equal
    _, tie, counts = np.unique(sizes, return_inverse=True, return_counts=True)
    ordered = np.repeat(np.bincount(tie, is_covered) / counts, counts)
    return [part.mean() for part in np.array_split(ordered, len(DECILES))]


def _decile(number: int, predictive: Predictive, y: np.ndarray) -> float:
    return _by_decile(predictive, np.asarray(y, float).tobytes())[number - 1]


@lru_cache(maxsize=1)  # a mixture's quantiles take a search, and two scores need them
def _bounds(percent: int, predictive: Predictive) -> tuple[np.ndarray, np.ndarray]:
    return predictive.quantile(0.5 - percent / 200), predictive.quantile(0.5 + percent / 200)


def _width(percent: int, predictive: Predictive, y: np.ndarray) -> np.ndarray:
    lower, upper = _bounds(percent, predictive)
    return upper - lower


def _interval_score(percent: int, predictive: Predictive, y: np.ndarray) -> np.ndarray:
    """Return the width, plus 2 / (1 − level) times the distance by which the target is missed."""
    lower, upper = _bounds(percent, predictive)
    return upper - lower + 2 / (1 - percent / 100) * np.abs(y - np.clip(y, lower, upper))


def metrics(measured: tuple[int, ...]) -> dict[str, Metric]:
    """Return the metrics of coverage, and the width and score of the `measured` percents."""
    main = f"coverage_{MAIN_PERCENT}"
    return {
        "calibration_error": Metric(_calibration_error, "lower", has_terms=False),
        **{f"coverage_{p}": Metric(partial(_is_covered, p), is_share=True) for p in PERCENTS},
        f"{main}_se": Metric(_binomial_error, has_terms=False),
        **{f"{main}_decile_{n}": Metric(partial(_decile, n), has_terms=False) for n in DECILES},
        **{f"interval_width_{p}": Metric(partial(_width, p)) for p in measured},
        **{f"interval_score_{p}": Metric(partial(_interval_score, p), "lower") for p in measured},
    }
