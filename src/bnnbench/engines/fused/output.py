"""The closed-form end of the network, and the likelihood: forwards and backwards in one kernel.

With e = E[h] and s = Var[h] for each of the last units, a row's misfit E[(y − f)²] is

    (y − Σ μ e)² + Σ σ² (e² + s) + Σ μ² s.
"""

import math

import triton
import triton.language as tl

from bnnbench.engines.fused.hidden import span
from bnnbench.engines.mean_field.problem import VARIANCE_FLOOR

_FLOOR = tl.constexpr(VARIANCE_FLOOR)
_ROOT_HALF, _PEAK = tl.constexpr(math.sqrt(0.5)), tl.constexpr(1 / math.sqrt(2 * math.pi))


@triton.jit
def _moments(at: tl.tensor, plane: tl.constexpr, is_hidden: tl.constexpr) -> tl.tuple:
    """Return e, s, Φ(z) and φ(z) / √v for ReLUs of N(m, v), with z = m / √v; or for inputs."""
    m = tl.load(at)
    if is_hidden:
        v = tl.load(at + plane)
        inverse = tl.rsqrt(v + _FLOOR)
        z = tl.abs(m) * inverse
        tail, density = 0.5 - 0.5 * tl.erf(z * _ROOT_HALF), _PEAK * tl.exp(-0.5 * z * z)
        r, fires = density - z * tail, tl.where(m > 0, 1 - tail, tail)
        e = tl.where(m > 0, m, 0.0) + r * (v + _FLOOR) * inverse
        s, bend = v * (fires - r * (z + r)), density * inverse
    else:
        e, s, fires, bend = m, 0.0, 1.0, 0.0
    return e, s, fires, bend


@triton.jit
def _weights(at: tl.tensor, plane: tl.constexpr) -> tl.tuple:
    return (tl.load(at) + tl.load(at + plane))[:, None], tl.load(at + 2 * plane)[:, None]


@triton.jit
def noise_precision(
    log_sigma: tl.tensor, count: tl.constexpr, is_inferred: tl.constexpr
) -> tl.tuple:
    """Return E[1 / σ²] of the likelihood, and the mean and the log SD of log σ."""
    a, log_t = tl.load(log_sigma), tl.load(log_sigma + count)
    exponent = -2 * a
    if is_inferred:
        exponent += 2 * tl.exp(2 * log_t)
    return tl.exp(exponent), a, log_t


@triton.jit
def output(
    inputs: tl.tensor,
    by_unit: tl.tensor,
    targets: tl.tensor,
    log_sigma: tl.tensor,
    partials: tl.tensor,
    misfits: tl.tensor,
    count: tl.constexpr,
    is_inferred: tl.constexpr,
    is_hidden: tl.constexpr,
    rows: tl.constexpr,
    fan_in: tl.constexpr,
    fan_out: tl.constexpr,
    padded_in: tl.constexpr,
    padded_out: tl.constexpr,
    tile_rows: tl.constexpr,
    tile_in: tl.constexpr,
) -> None:
    """Make one pass over the units for the residuals, and a second for the gradients."""
    row, part = span(0, tile_rows), tl.program_id(0)
    f = tl.zeros((tile_in, tile_rows), tl.float32)
    spread = tl.zeros((tile_in, tile_rows), tl.float32)
    for start in range(0, fan_in, tile_in):
        k = start + tl.arange(0, tile_in)
        at = inputs + k[:, None] * rows + row[None, :]
        e, s, fires, bend = _moments(at, padded_in * rows, is_hidden)
        mean, variance = _weights(by_unit + k, padded_in * padded_out)
        f += mean * e
        spread += variance * (e * e + s) + mean * mean * s
    residual, weight = tl.sum(f, 0) - tl.load(targets + row), tl.load(targets + rows + row)
    tl.store(misfits + part, tl.sum(weight * (residual * residual + tl.sum(spread, 0))))
    precision, _, _ = noise_precision(log_sigma, count, is_inferred)
    scale = (weight * precision)[None, :]
    pull = scale * residual[None, :]
    for start in range(0, fan_in, tile_in):
        k = start + tl.arange(0, tile_in)
        at = inputs + k[:, None] * rows + row[None, :]
        e, s, fires, bend = _moments(at, padded_in * rows, is_hidden)
        mean, variance = _weights(by_unit + k, padded_in * padded_out)
        mine = partials + 2 * part * fan_in + k
        tl.store(mine, tl.sum(pull * e + scale * mean * s, 1), k < fan_in)
        tl.store(mine + fan_in, tl.sum(0.5 * scale * (e * e + s), 1), k < fan_in)
        if is_hidden:
            by_e, by_square = mean * (pull - scale * mean * e), scale * (variance + mean * mean)
            by_mean = pull * mean * fires + scale * e * (variance + mean * mean * (1 - fires))
            by_variance = 0.5 * (by_e * bend + by_square * fires)
            tl.debug_barrier()  # as in `backward`
            tl.store(at, by_mean, k[:, None] < fan_in - 1)
            tl.store(at + padded_in * rows, by_variance, k[:, None] < fan_in - 1)
