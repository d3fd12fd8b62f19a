"""Whether a difference between methods is more than noise: on one dataset, and across several."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

LEVEL = 0.05  # of every test; intervals have the confidence 1 − LEVEL
_BISECTIONS = 24
_LEAST_P = 1e-100
_FEWEST_BLOCKS, _MOST_BLOCKS = 4, 30
_BEYOND_CHANCE = 4  # in standard errors of a correlation
_BLOCK_LENGTH = 2  # in stretches that are each worth one independent row


class Noise(NamedTuple):
    """One source's part of the variance of some means. It is NaN where it cannot be estimated."""

    variance: np.ndarray
    df: np.ndarray


def noise_of(values: np.ndarray, overlap: float = 0.0) -> Noise:
    """Return the noise in the means along the last axis, leaving out NaN.

    For splits that are drawn from one table, `overlap` is test rows / training rows, which is the
    correction of Nadeau and Bengio (2003).
    """
    size = (~np.isnan(values)).sum(axis=-1)
    df = np.where(size > 1, size - 1, np.nan)
    deviations = np.where(np.isnan(values), 0, values - means_of(values)[..., None])
    return Noise((deviations**2).sum(axis=-1) / df * (1 / (df + 1) + overlap), df)


def means_of(values: np.ndarray) -> np.ndarray:
    """Return the means along the last axis, leaving out NaN."""
    size = (~np.isnan(values)).sum(axis=-1)
    return np.nansum(values, axis=-1) / np.where(size, size, np.nan)


def standard_error(sources: Sequence[Noise]) -> np.ndarray:
    """Return the standard error of means that are subject to all these sources."""
    return np.sqrt(sum(source.variance for source in sources))


def margin(sources: Sequence[Noise], level: float | np.ndarray = LEVEL) -> np.ndarray:
    """Return half the width of a confidence interval, which for one source is Student's.

    Several add in squares (Banerjee 1961). That keeps the level with two or three seeds, where
    Welch's degrees of freedom do not.
    """
    return np.sqrt(sum(special.stdtrit(df, level / 2) ** 2 * part for part, df in sources))


def p_values(means: np.ndarray, sources: Sequence[Noise]) -> np.ndarray:
    """Test against a true mean of 0, two-sided: p is the level at which `margin` just reaches 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        error = standard_error(sources)
        t = np.where((means == 0) & (error == 0), 0, np.abs(means) / error)
    each = np.array([2 * special.stdtr(source.df, -t) for source in sources]).clip(_LEAST_P)
    low, high = each.min(axis=0), each.max(axis=0)  # the answer lies between the sources' own
    for _ in range(_BISECTIONS if len(sources) > 1 else 0):
        middle = np.sqrt(low * high)
        rejects = margin(sources, middle) < np.abs(means)
        low, high = np.where(rejects, low, middle), np.where(rejects, middle, high)
    return high


def share_interval(
    shares: np.ndarray, sources: Sequence[Noise], rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return Wilson's interval, which stays within 0 and 1 and has a width at either end.

    It is for as many rows as would give the estimated variance, but no more than `rows`.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        weight = margin(sources) ** 2 / (shares * (1 - shares))  # z² / n
    weight = np.where((shares == 0) | (shares == 1), 0, weight)
    weight = np.maximum(weight, special.ndtri(LEVEL / 2) ** 2 / rows)
    reach = np.sqrt(weight * shares * (1 - shares) + weight**2 / 4)
    lower, upper = ((shares + weight / 2 + end) / (1 + weight) for end in (-reach, reach))
    return lower.clip(0, 1), upper.clip(0, 1)


def independent_blocks(observed: np.ndarray, predicted: np.ndarray) -> int:
    """Return how many blocks a series makes, whose mean prediction errors hardly correlate.

    The errors' autocorrelations are summed while they stay positive (Geyer 1992). They are taken
    about 0, since errors that all lie on one side are as one. With too few blocks, a model may just
    have hit the level of a random walk. It then gets one, which allows no test, unless it also
    follows the series from step to step.
    """
    errors, rows = observed - predicted, len(observed)
    errors = np.tanh(errors / (4 * np.median(np.abs(errors)) or 1))  # no outlier decides
    covariances = np.fft.irfft(np.abs(np.fft.rfft(errors, 2 * rows)) ** 2)[: rows - rows % 2]
    pairs = covariances.reshape(-1, 2).sum(axis=1) / (errors @ errors or 1)
    stretch = max(2 * pairs[np.minimum.accumulate(pairs > 0)].sum() - 1, 1)
    if (blocks := int(rows / stretch / _BLOCK_LENGTH)) >= _FEWEST_BLOCKS:
        return min(blocks, _MOST_BLOCKS)
    agreements = np.diff(observed) * np.diff(predicted)
    follows = agreements.sum() > _BEYOND_CHANCE * np.sqrt(agreements @ agreements)
    return _FEWEST_BLOCKS if follows else 1


def holm(p: np.ndarray, unmade: int = 0) -> np.ndarray:
    """Adjust p so that the chance of any false rejection is at most the level. NaN is no test.

    `unmade` further tests belong to the family, and are taken to reject nothing.
    """
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    factors = unmade + np.arange(len(order), 0, -1)
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(factors * p[order]), 1)
    return adjusted


def ranks_of(losses: np.ndarray) -> np.ndarray:
    """Rank within each row of (datasets, methods), from 1 for the lowest. Ties share a rank."""
    own, others = losses[:, :, None], losses[:, None, :]
    return (others < own).sum(axis=2) + ((others == own).sum(axis=2) + 1) / 2


def friedman_p(ranks: np.ndarray) -> float:
    """Test ranks, as (datasets, methods), against all methods being alike. Ties are allowed for."""
    methods = ranks.shape[1]
    centred = ranks - (methods + 1) / 2
    if not centred.any():
        return 1.0
    if methods == 2:  # the sign test: χ² would reject one true null in eight on four datasets
        wins, losses = (centred[:, 0] < 0).sum(), (centred[:, 0] > 0).sum()
        return min(2 * float(special.bdtr(min(wins, losses), wins + losses, 0.5)), 1.0)
    statistic = (methods - 1) * (centred.sum(axis=0) ** 2).sum() / (centred**2).sum()
    return float(special.chdtrc(methods - 1, statistic))


@cache
def critical_difference(methods: int, datasets: int) -> float:
    """Return Nemenyi's distance, beyond which two mean ranks differ if Friedman's test rejects."""
    from scipy.stats import studentized_range  # slow to import, and one dataset does without

    q = studentized_range.ppf(1 - LEVEL, methods, np.inf) / math.sqrt(2)
    return float(q * math.sqrt(methods * (methods + 1) / (6 * datasets)))


def cliques(mean_ranks: np.ndarray, distance: float) -> list[tuple[int, int]]:
    """Return the ends of each longest stretch of sorted ranks that lie within `distance`."""
    ends = np.searchsorted(mean_ranks, mean_ranks + distance, side="right") - 1
    return [
        (first, int(last))
        for first, last in enumerate(ends)
        if last > first and (not first or last > ends[first - 1])
    ]
