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

from bnnbench.compiling.compiler import aligned, inline, kernel
from bnnbench.compiling.simd import (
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
from bnnbench.compiling.special import clip, digamma, exp, log, normal_tail
from bnnbench.engines.compiled.perceptron.layout import ROWS
from bnnbench.models.likelihoods.base import LOG_ROOT_2_PI, Likelihood
from bnnbench.models.likelihoods.mixture import WIDENING

# For each kernel, the likelihood's fields and unknowns that it reads.
_READS = {
    "gaussian": ("sigma",),
    "student": ("sigma", "df"),
    "heteroscedastic": ("floor", "beta"),
    "categorical": ("outputs",),
    "mixture": ("components", "floor", "low", "high"),
    "negative_binomial": ("shape", "zero", "step", "log_average"),
}
_GAUSSIAN, _STUDENT, _HETEROSCEDASTIC, _CATEGORICAL, _MIXTURE, _COUNTS = range(len(_READS))
_ABSENT = -1e30  # the logarithm of a term that is not there
_FEW = 12  # up to this count, a product is quicker than two gamma functions
_SERIES_BELOW = 0.03  # there 1 + t would round away too much of t


class CompiledLikelihood(NamedTuple):
    kind: int
    values: np.ndarray
    slopes: np.ndarray
    places: np.ndarray  # where each unknown stands among the values
    room: np.ndarray  # for a kernel's own use: as many floats as a block has outputs


def compiled_likelihood(likelihood: Likelihood) -> CompiledLikelihood:
    """Lay out a likelihood for its kernel. The caller fills in the values of any unknowns."""
    assert likelihood.kernel
    names, unknowns = _READS[likelihood.kernel], likelihood.unknowns
    values = np.array([np.nan if n in unknowns else getattr(likelihood, n) for n in names], float)
    places = np.array([names.index(name) for name in unknowns], np.int64)
    kind, room = [*_READS].index(likelihood.kernel), aligned(likelihood.outputs * ROWS)
    return CompiledLikelihood(kind, values, np.zeros_like(values), places, room)


@inline
def _real(values: Vector, left: int) -> Vector:
    """Keep the first `left` lanes, and make the padding after them 0."""
    return where(left > signed_to_float(lane_numbers()), values, 0)


@inline
def _softplus(x: Vector) -> tuple[Vector, Vector]:
    """Return log(1 + eˣ), and its slope."""
    t = exp(clip(where(x > 0, 0 - x, x), -80, 0))
    series = t * (1 - t * (0.5 - t * (1 / 3 - t * 0.25)))
    value = where(x > 0, x, 0) + where(t > _SERIES_BELOW, log(1 + t), series)
    return value, where(x > 0, 1, t) / (1 + t)


@inline
def _larger(a: Vector, b: Vector) -> Vector:
    return where(a > b, a, b)


@inline
def _share(term: Vector, peak: Vector) -> Vector:
    """Return exp(term − peak), for a term that is not above the peak."""
    return exp(clip(term - peak, -80, 0))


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
        error = _real(load(f, row) - load(y, row), count - row)
        excess, rise = _softplus(load(f, ROWS + row))
        variance = excess + floor
        q, inverse = error * error, 1 / variance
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


@inline
def _log_normal_cdf(z: Vector) -> tuple[Vector, Vector]:
    """Return log Φ(z) and its slope. Far below 0, they come from Mills's ratio."""
    density, tail = normal_tail(where(z > 0, z, 0 - z))
    below, t = where(z > 0, 1 - tail, tail), _larger(0 - z, splat(1))
    hazard = t + 1 / (t + 2 / (t + 3 / (t + 4 / (t + 5 / (t + 2)))))
    logs = log(where(z > -3, below, hazard))
    far = -0.5 * z * z - LOG_ROOT_2_PI - logs
    return where(z > -3, logs, far), where(z > -3, density / below, hazard)


@inline
def _mixture(own: CompiledLikelihood, f: np.ndarray, y: np.ndarray, count: int) -> float:
    """A row's loss is the log-sum-exp of all logits, less that of the terms that explain it."""
    k, least = int(own.values[0]), math.sqrt(own.values[1])
    low, high, loss, terms = own.values[2], own.values[3], splat(0), own.room
    for row in range(0, ROWS, LANES):
        target, left, masses = load(y, row), count - row, 3 * k * ROWS + row
        side = where(low > target, 1, where(target > high, -1, splat(0)))
        edge, is_mass = where(side > 0, low, where(0 > side, high, target)), side * side > 0  # noqa: SIM300
        has_masses = total(side * side) > 0
        logit_low = load(f, masses) if low > -math.inf else splat(_ABSENT)
        logit_high = load(f, masses + ROWS) if high < math.inf else splat(_ABSENT)
        mass = where(is_mass, where(side > 0, logit_low, logit_high), _ABSENT)
        top_logit, top_term = _larger(logit_low, logit_high), mass
        centre, raw = load(f, row), load(f, k * ROWS + row)
        first, first_rise = _softplus(raw)
        for j in range(k):  # each component's term, and the slopes that it would have alone
            at, logit = j * ROWS + row, load(f, (2 * k + j) * ROWS + row)
            offset, excess, rise = splat(0), first, first_rise
            if j:
                offset = load(f, at)
                excess, rise = _softplus(raw + WIDENING * load(f, k * ROWS + at))
            store(terms, (k + j) * LANES, offset)
            inverse = 1 / (excess + least)
            z = (edge - centre - (first + least) * offset) * inverse
            term, pull, widening = log(inverse) - 0.5 * z * z - LOG_ROOT_2_PI, z, z * z - 1
            if has_masses:
                beyond, slope = _log_normal_cdf(side * z)
                term, pull = where(is_mass, beyond, term), where(is_mass, 0 - side * slope, z)
                widening = where(is_mass, pull * z, widening)
            store(terms, j * LANES, term + logit)
            store(f, at, pull * inverse)
            store(f, k * ROWS + at, widening * inverse * rise)
            top_logit, top_term = _larger(top_logit, logit), _larger(top_term, term + logit)
        share_low, share_high = _share(logit_low, top_logit), _share(logit_high, top_logit)
        mass = _share(mass, top_term)
        weights, explained = share_low + share_high, mass
        for j in range(k):
            at = (2 * k + j) * ROWS + row
            weight, term = _share(load(f, at), top_logit), _share(load(terms, j * LANES), top_term)
            store(f, at, weight)
            store(terms, j * LANES, term)
            weights, explained = weights + weight, explained + term
        loss += _real(top_logit - top_term + log(weights / explained), left)
        per_weight, per_term = _real(1 / weights, left), _real(1 / explained, left)
        by_centre, by_raw = splat(0), splat(0)  # the first component's outputs move all of them
        for j in range(k):
            at, blame = j * ROWS + row, load(terms, j * LANES) * per_term
            pull, widening = 0 - blame * load(f, at), 0 - blame * load(f, k * ROWS + at)
            by_centre += pull
            by_raw += widening + pull * first_rise * load(terms, (k + j) * LANES)
            store(f, at, pull * (first + least))
            store(f, k * ROWS + at, widening * WIDENING)
            store(f, 2 * k * ROWS + at, load(f, 2 * k * ROWS + at) * per_weight - blame)
        store(f, row, by_centre)
        store(f, k * ROWS + row, by_raw)
        store(f, masses, share_low * per_weight - where(side > 0, mass * per_term, 0))
        store(f, masses + ROWS, share_high * per_weight - where(0 > side, mass * per_term, 0))  # noqa: SIM300
    return total(loss)


@inline
def _negative_binomial(own: CompiledLikelihood, f: np.ndarray, y: np.ndarray, count: int) -> float:
    """Return the negative binomial's loss over these rows.

    With odds = log(mean / shape), a row's is n softplus(−odds) + shape softplus(odds), and then the
    gamma functions. Those are taken one by one, as large counts need double precision.
    """
    shape, zero, step, loss, slope = own.values[0], own.values[1], own.values[2], 0.0, 0.0
    log_gamma, psi, counts = math.lgamma(shape), digamma(shape), own.room
    for row in range(ROWS):
        n = counts[row] = max(np.rint((y[row] - zero) / step), 0.0) if row < count else 0.0
        if n > _FEW:
            loss += log_gamma + math.lgamma(n + 1) - math.lgamma(n + shape)
            slope -= shape * (digamma(n + shape) - psi)
        elif n:
            product, derivative, factorial = 1.0, 0.0, 1.0
            for i in range(int(n)):
                product, derivative = product * (shape + i), derivative * (shape + i) + product
                factorial *= i + 1
            loss, slope = loss - math.log(product / factorial), slope - shape * derivative / product
    shift, losses, slopes = own.values[3] - math.log(shape), splat(0), splat(0)
    for row in range(0, ROWS, LANES):
        odds, many = load(f, row) + shift, load(counts, row)
        (up, rise), (down, fall) = _softplus(odds), _softplus(0 - odds)
        by_odds = _real(shape * rise - many * fall, count - row)
        losses += _real(many * down + shape * up, count - row)
        slopes += _real(shape * up, count - row) - by_odds
        store(f, row, by_odds)
    own.slopes[0] += slope + total(slopes)
    return loss + total(losses)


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
    if own.kind == _MIXTURE:
        return _mixture(own, f, y, count)
    if own.kind == _COUNTS:
        return _negative_binomial(own, f, y, count)
    return math.nan
