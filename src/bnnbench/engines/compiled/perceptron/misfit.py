"""A block's misfit under each likelihood of `models`, differentiated by hand."""

import numpy as np

from bnnbench.engines.compiled.compiler import kernel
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

GAUSSIAN, STUDENT, HETEROSCEDASTIC, CATEGORICAL = range(4)
_SERIES_BELOW = 0.03  # there 1 + t would round away too much of t


@kernel
def misfit(
    kind: int, f: np.ndarray, y: np.ndarray, count: int, precision: float, floor: float, beta: float
) -> tuple[float, float]:
    """Two sums over a block's first `count` rows. `f` becomes the slopes of the first.

    With q = precision · error², they are of q / 2 for a Gaussian, and of log(1 + q) / 2 and
    q / (1 + q) for a Student-t. With a row's own variance v, the first is of (q / v + log v) / 2
    times v to the power `beta`, a weight that is not differentiated.
    """
    first = second = splat(0)
    for row in range(0, ROWS, LANES):
        is_real = count - row > signed_to_float(lane_numbers())
        error = where(is_real, load(f, row) - load(y, row), 0)
        slope = error * precision
        q = error * slope
        if kind == GAUSSIAN:
            first += q
        elif kind == STUDENT:
            share = 1 / (1 + q)
            first, second, slope = first + log(1 + q), second + q * share, slope * share
        else:
            raw = load(f, ROWS + row)
            t = exp(clip(where(raw > 0, 0 - raw, raw), -80, 0))
            series = t * (1 - t * (0.5 - t * (1 / 3 - t * 0.25)))
            variance = where(raw > 0, raw, 0) + where(t > _SERIES_BELOW, log(1 + t), series) + floor
            inverse, rise = 1 / variance, where(raw > 0, 1, t) / (1 + t)
            loss, slope = q * inverse + log(variance), slope * inverse
            by_raw = 0.5 * (1 - q * inverse) * inverse * rise
            if beta:
                weight = exp(beta * log(variance))
                loss, slope, by_raw = weight * loss, weight * slope, weight * by_raw
            first += where(is_real, loss, 0)
            store(f, ROWS + row, where(is_real, by_raw, 0))
        store(f, row, slope)
    return 0.5 * total(first), total(second)


@kernel
def cross_entropy(f: np.ndarray, y: np.ndarray, count: int, classes: int) -> float:
    """Its sum over a block's first `count` rows. The logits in `f` become its slopes."""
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
