"""The likelihoods' kernels: their losses on a block of outputs, differentiated by hand.

A kernel has a row in `_READS`, a branch in `misfit`, and one in `mean_loss`.
"""

import math
from typing import NamedTuple

import numpy as np

from bnnbench.engines.compiled.compiler import inline, kernel
from bnnbench.engines.compiled.perceptron.layout import ROWS
from bnnbench.engines.compiled.simd import (
    LANES,
    lane_numbers,
    load,
    signed_to_float,
    splat,
    store,
    total,
    where,
)
from bnnbench.engines.compiled.special import clip, exp, log
from bnnbench.models.likelihoods.base import LOG_ROOT_2_PI, Likelihood

# For each kernel, the likelihood's fields and unknowns that it reads.
_READS = {
    "gaussian": ("sigma",),
    "student": ("sigma", "df"),
    "heteroscedastic": ("floor", "beta"),
    "categorical": ("outputs",),
}
_GAUSSIAN, _STUDENT, _HETEROSCEDASTIC, _CATEGORICAL = range(len(_READS))
_SERIES_BELOW = 0.03  # there 1 + t would round away too much of t


class CompiledLikelihood(NamedTuple):
    kind: int
    values: np.ndarray  # those that `_READS` names
    slopes: np.ndarray  # of the mean loss, by the logarithm of each value that can be unknown
    places: np.ndarray  # where each unknown stands among the values


def compiled_likelihood(likelihood: Likelihood) -> CompiledLikelihood:
    """Lay out a likelihood for its kernel. The caller fills in the values of any unknowns.

    At σ = `UNIT_SIGMA`, the first sum of `misfit` is that of the likelihood's own `misfit`.
    """
    assert likelihood.kernel
    names, unknowns = _READS[likelihood.kernel], likelihood.unknowns
    values = np.array([np.nan if n in unknowns else getattr(likelihood, n) for n in names], float)
    places = np.array([names.index(name) for name in unknowns], np.int64)
    return CompiledLikelihood([*_READS].index(likelihood.kernel), values, 0 * values, places)


@inline
def _squared_errors(f: np.ndarray, y: np.ndarray, count: int, precision: float) -> float:
    """Sum q / 2, where q = precision × error²."""
    sums = splat(0)
    for row in range(0, ROWS, LANES):
        is_real = count - row > signed_to_float(lane_numbers())
        error = where(is_real, load(f, row) - load(y, row), 0)
        slope = error * precision
        sums += error * slope
        store(f, row, slope)
    return 0.5 * total(sums)


@inline
def _student(f: np.ndarray, y: np.ndarray, count: int, precision: float) -> tuple[float, float]:
    """Sum log(1 + q) / 2, and q / (1 + q)."""
    first = second = splat(0)
    for row in range(0, ROWS, LANES):
        is_real = count - row > signed_to_float(lane_numbers())
        error = where(is_real, load(f, row) - load(y, row), 0)
        slope = error * precision
        q = error * slope
        share = 1 / (1 + q)
        first, second = first + log(1 + q), second + q * share
        store(f, row, slope * share)
    return 0.5 * total(first), total(second)


@inline
def _heteroscedastic(f: np.ndarray, y: np.ndarray, count: int, floor: float, beta: float) -> float:
    """Sum (error² / v + log v) / 2 times vᵝ, a weight that is not differentiated."""
    sums = splat(0)
    for row in range(0, ROWS, LANES):
        is_real = count - row > signed_to_float(lane_numbers())
        error, raw = where(is_real, load(f, row) - load(y, row), 0), load(f, ROWS + row)
        t = exp(clip(where(raw > 0, 0 - raw, raw), -80, 0))
        series = t * (1 - t * (0.5 - t * (1 / 3 - t * 0.25)))
        variance = where(raw > 0, raw, 0) + where(t > _SERIES_BELOW, log(1 + t), series) + floor
        q, inverse, rise = error * error, 1 / variance, where(raw > 0, 1, t) / (1 + t)
        loss, slope = q * inverse + log(variance), error * inverse
        by_raw = 0.5 * (1 - q * inverse) * inverse * rise
        if beta:
            weight = exp(beta * log(variance))
            loss, slope, by_raw = weight * loss, weight * slope, weight * by_raw
        sums += where(is_real, loss, 0)
        store(f, row, slope)
        store(f, ROWS + row, where(is_real, by_raw, 0))
    return 0.5 * total(sums)


@inline
def _cross_entropy(f: np.ndarray, y: np.ndarray, count: int, classes: int) -> float:
    loss = splat(0)
    for row in range(0, ROWS, LANES):
        is_real = count - row > signed_to_float(lane_numbers())
        peak, scale, labels = load(f, row), splat(0), load(y, row)
        for at in range(row + ROWS, classes * ROWS, ROWS):
            peak = where(load(f, at) > peak, load(f, at), peak)
        for at in range(row, classes * ROWS, ROWS):
            scale += exp(clip(load(f, at) - peak, -80, 0))
        for label in range(classes):
            logit, apart = load(f, label * ROWS + row) - peak, labels - label
            is_own = where(apart * apart > 0.5, 0, splat(1))
            loss += where(is_real, is_own * (log(scale) - logit), 0)
            slope = exp(clip(logit, -80, 0)) / scale - is_own
            store(f, label * ROWS + row, where(is_real, slope, 0))
    return total(loss)


@kernel
def misfit(
    likelihood: CompiledLikelihood, f: np.ndarray, y: np.ndarray, count: int
) -> tuple[float, float]:
    """Return two sums over a block's first `count` rows. `f` becomes the slopes of the first."""
    kind, values = likelihood.kind, likelihood.values
    if kind == _GAUSSIAN:
        return _squared_errors(f, y, count, 1 / (values[0] * values[0])), 0.0
    if kind == _STUDENT:
        return _student(f, y, count, 1 / (values[1] * values[0] * values[0]))
    if kind == _HETEROSCEDASTIC:
        return _heteroscedastic(f, y, count, values[0], values[1]), 0.0
    if kind == _CATEGORICAL:
        return _cross_entropy(f, y, count, int(values[0])), 0.0
    return math.nan, math.nan


@kernel
def _digamma(x: float) -> float:
    """Use the recurrence up to 10, and then the asymptotic series."""
    shift = 0.0
    while 0 < x < 10:
        shift, x = shift - 1 / x, x + 1
    s = 1 / (x * x)
    return shift + math.log(x) - 0.5 / x - s * (1 / 12 - s * (1 / 120 - s / 252))


@kernel
def mean_loss(likelihood: CompiledLikelihood, first: float, second: float) -> tuple[float, float]:
    """From the means of `misfit`'s sums, return the mean of −log p and its slope by the first.

    This also fills `likelihood.slopes`.
    """
    kind, values, slopes = likelihood.kind, likelihood.values, likelihood.slopes
    if kind == _GAUSSIAN:
        slopes[0] = 1 - 2 * first
        return first + LOG_ROOT_2_PI + math.log(values[0]), 1.0
    if kind == _STUDENT:
        df, power = values[1], values[1] + 1
        loss = power * first + 0.5 * math.log(math.pi * df)
        loss += math.lgamma(df / 2) - math.lgamma(power / 2)
        slopes[0] = 1 - power * second
        slopes[1] = df * (first + 0.5 * (slopes[0] / df + _digamma(df / 2) - _digamma(power / 2)))
        return loss + math.log(values[0]), power
    if kind == _HETEROSCEDASTIC:
        return first + LOG_ROOT_2_PI, 1.0
    if kind == _CATEGORICAL:
        return first, 1.0
    return math.nan, math.nan
