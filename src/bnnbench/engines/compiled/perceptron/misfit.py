"""The likelihoods' kernels: their losses on a block of outputs, differentiated by hand.

A kernel is a function here, with a row in `_READS` and a branch in `misfit`. It is given:

    f        the block's outputs, which it replaces by the loss's slopes; 0 for the padding
    y        the block's targets, of which the first `count` are real
    values   the numbers that `_READS` names
    slopes   to which it adds the loss's slope by the logarithm of each value that can be unknown
    rows     for how many rows to add the terms that all rows share, since those can be slow

It returns the sum of −log p over the real rows.
"""

import math
from typing import NamedTuple

import numpy as np

from bnnbench.engines.compiled.compiler import inline, kernel
from bnnbench.engines.compiled.perceptron.layout import ROWS
from bnnbench.engines.compiled.simd import (
    LANES,
    Vector,
    lane_numbers,
    load,
    signed_to_float,
    splat,
    store,
    total,
    where,
)
from bnnbench.engines.compiled.special import clip, digamma, exp, log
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
    values: np.ndarray
    slopes: np.ndarray
    places: np.ndarray  # where each unknown stands among the values


def compiled_likelihood(likelihood: Likelihood) -> CompiledLikelihood:
    """Lay out a likelihood for its kernel. The caller fills in the values of any unknowns."""
    assert likelihood.kernel
    names, unknowns = _READS[likelihood.kernel], likelihood.unknowns
    values = np.array([np.nan if n in unknowns else getattr(likelihood, n) for n in names], float)
    places = np.array([names.index(name) for name in unknowns], np.int64)
    kind = [*_READS].index(likelihood.kernel)
    return CompiledLikelihood(kind, values, np.zeros_like(values), places)


@inline
def _real(values: Vector, left: int) -> Vector:
    """Keep the first `left` lanes, and make the padding after them 0."""
    return where(left > signed_to_float(lane_numbers()), values, 0)


@inline
def _gaussian(
    own: CompiledLikelihood, f: np.ndarray, y: np.ndarray, count: int, rows: int
) -> float:
    sigma, sums = own.values[0], splat(0)
    for row in range(0, ROWS, LANES):
        error = _real(load(f, row) - load(y, row), count - row)
        slope = error * (1 / (sigma * sigma))
        sums += error * slope
        store(f, row, slope)
    own.slopes[0] += rows - total(sums)
    return 0.5 * total(sums) + (rows * (LOG_ROOT_2_PI + math.log(sigma)) if rows else 0.0)


@inline
def _student(own: CompiledLikelihood, f: np.ndarray, y: np.ndarray, count: int, rows: int) -> float:
    """A row's loss is (df + 1) log(1 + q) / 2, where q = error² / (df σ²)."""
    sigma, df = own.values[0], own.values[1]
    logs, shares, power = splat(0), splat(0), df + 1
    for row in range(0, ROWS, LANES):
        error = _real(load(f, row) - load(y, row), count - row)
        slope = error * (1 / (df * sigma * sigma))
        q = error * slope
        weight = power / (1 + q)
        logs, shares = logs + log(1 + q), shares + q * weight
        store(f, row, slope * weight)
    loss = 0.5 * power * total(logs)
    own.slopes[0] += rows - total(shares)
    own.slopes[1] += 0.5 * (df * total(logs) - total(shares))
    if rows:
        own.slopes[1] += 0.5 * rows * (1 + df * (digamma(df / 2) - digamma(power / 2)))
        loss += rows * (math.lgamma(df / 2) - math.lgamma(power / 2))
        loss += rows * (0.5 * math.log(math.pi * df) + math.log(sigma))
    return loss


@inline
def _heteroscedastic(
    own: CompiledLikelihood, f: np.ndarray, y: np.ndarray, count: int, rows: int
) -> float:
    """A row's loss is (error² / v + log v) / 2 times vᵝ, a weight that is not differentiated."""
    floor, beta, sums = own.values[0], own.values[1], splat(0)
    for row in range(0, ROWS, LANES):
        error, raw = _real(load(f, row) - load(y, row), count - row), load(f, ROWS + row)
        t = exp(clip(where(raw > 0, 0 - raw, raw), -80, 0))
        series = t * (1 - t * (0.5 - t * (1 / 3 - t * 0.25)))
        variance = where(raw > 0, raw, 0) + where(t > _SERIES_BELOW, log(1 + t), series) + floor
        q, inverse, rise = error * error, 1 / variance, where(raw > 0, 1, t) / (1 + t)
        loss, slope = q * inverse + log(variance), error * inverse
        by_raw = 0.5 * (1 - q * inverse) * inverse * rise
        if beta:
            weight = exp(beta * log(variance))
            loss, slope, by_raw = weight * loss, weight * slope, weight * by_raw
        sums += _real(loss, count - row)
        store(f, row, slope)
        store(f, ROWS + row, _real(by_raw, count - row))
    return 0.5 * total(sums) + rows * LOG_ROOT_2_PI


@inline
def _categorical(own: CompiledLikelihood, f: np.ndarray, y: np.ndarray, count: int) -> float:
    classes, loss = int(own.values[0]), splat(0)
    for row in range(0, ROWS, LANES):
        peak, scale, labels = load(f, row), splat(0), load(y, row)
        for at in range(row + ROWS, classes * ROWS, ROWS):
            peak = where(load(f, at) > peak, load(f, at), peak)
        for at in range(row, classes * ROWS, ROWS):
            scale += exp(clip(load(f, at) - peak, -80, 0))
        for label in range(classes):
            logit, apart = load(f, label * ROWS + row) - peak, labels - label
            is_own = where(apart * apart > 0.5, 0, splat(1))
            loss += _real(is_own * (log(scale) - logit), count - row)
            slope = exp(clip(logit, -80, 0)) / scale - is_own
            store(f, label * ROWS + row, _real(slope, count - row))
    return total(loss)


@kernel
def misfit(own: CompiledLikelihood, f: np.ndarray, y: np.ndarray, count: int, rows: int) -> float:
    """Run a likelihood's kernel on a block.

    With `rows` = 0 and σ = `UNIT_SIGMA`, the result is the sum of the likelihood's own `misfit`.
    """
    if own.kind == _GAUSSIAN:
        return _gaussian(own, f, y, count, rows)
    if own.kind == _STUDENT:
        return _student(own, f, y, count, rows)
    if own.kind == _HETEROSCEDASTIC:
        return _heteroscedastic(own, f, y, count, rows)
    if own.kind == _CATEGORICAL:
        return _categorical(own, f, y, count)
    return math.nan
