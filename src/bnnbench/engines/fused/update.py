"""What surrounds the passes: fetching a batch, the KL terms, Adam, and the step's loss.

`count` is the length of a row of the parameters, so a log SD lies that far after its mean.
"""

import triton
import triton.language as tl

from bnnbench.engines.fused.hidden import leading, span
from bnnbench.engines.fused.output import noise_precision
from bnnbench.engines.mean_field.problem import ADAM_BETAS
from bnnbench.models.likelihoods.base import LOG_ROOT_2_PI

_BETA_1, _BETA_2 = map(tl.constexpr, ADAM_BETAS)
_LOG_ROOT_2_PI = tl.constexpr(LOG_ROOT_2_PI)
_TERMS_AT_ONCE = tl.constexpr(512)


@triton.jit
def gather(
    x: tl.tensor,
    y: tl.tensor,
    order: tl.tensor,
    masks: tl.tensor,
    batch: tl.tensor,
    inputs: tl.tensor,
    targets: tl.tensor,
    batch_size: tl.constexpr,
    particles: tl.constexpr,
    rows: tl.constexpr,
    features: tl.constexpr,
    tile_rows: tl.constexpr,
    tile_in: tl.constexpr,
) -> None:
    """Copy the batch once for each particle. Below each target is its weight: 0 in padding."""
    row, k = span(0, tile_rows), span(1, tile_in)[:, None]
    slot = tl.load(batch) * batch_size + row % batch_size
    source = tl.load(order + slot)
    values = tl.load(x + source[None, :] * features + k, k < features)
    tl.store(inputs + k * rows + row[None, :], values, k < features)
    if tl.program_id(1) == 0:
        weight = tl.where(row < particles * batch_size, tl.load(masks + slot) / particles, 0.0)
        tl.store(targets + row, tl.load(y + source))
        tl.store(targets + rows + row, weight)


@triton.jit
def _adam(
    value: tl.tensor,
    gradient: tl.tensor,
    at: tl.tensor,
    inside: tl.tensor,
    state: tl.tuple,
    step: tl.tensor,
) -> tl.tensor:
    """Move the parameters `at` these places, and return them. `step` points to (size, ε)."""
    parameters, first_moment, second_moment = state
    first, second = tl.load(first_moment + at, inside), tl.load(second_moment + at, inside)
    first += (1 - _BETA_1) * (gradient - first)
    second = _BETA_2 * second + (1 - _BETA_2) * gradient * gradient
    value -= tl.load(step) * first / (tl.sqrt(second) + tl.load(step + 1))
    tl.debug_barrier()  # several threads may read a number that one of them overwrites
    tl.store(first_moment + at, first, inside)
    tl.store(second_moment + at, second, inside)
    tl.store(parameters + at, value, inside)
    return value


@triton.jit(do_not_specialize=["offset"])
def update(
    parameters: tl.tensor,
    first_moment: tl.tensor,
    second_moment: tl.tensor,
    adam_steps: tl.tensor,
    kl_weights: tl.tensor,
    batch: tl.tensor,
    precisions: tl.tensor,
    partials: tl.tensor,
    kl_terms: tl.tensor,
    by_unit: tl.tensor,
    by_input: tl.tensor,
    offset: tl.tensor,
    count: tl.constexpr,
    parts: tl.constexpr,
    fan_in: tl.constexpr,
    fan_out: tl.constexpr,
    padded_in: tl.constexpr,
    padded_out: tl.constexpr,
    tile_parts: tl.constexpr,
    tile_in: tl.constexpr,
    tile_out: tl.constexpr,
) -> None:
    """Add one layer's KL, take Adam's step, and copy its weights as the products read them.

    If there are no `parts` of a gradient, it only copies.
    """
    k, unit = span(0, tile_in)[:, None], span(1, tile_out)[None, :]
    at, inside = offset + k * fan_out + unit, (k < fan_in) & (unit < fan_out)
    mean = tl.load(parameters + at, inside, 0.0)
    log_sd = tl.load(parameters + count + at, inside, 0.0)
    if parts > 0:
        for_means = tl.zeros((tile_parts, tile_in, tile_out), tl.float32)
        for_variances = tl.zeros((tile_parts, tile_in, tile_out), tl.float32)
        for start in range(0, parts, tile_parts):
            part = start + tl.arange(0, tile_parts)[:, None, None]
            mine = partials + 2 * part * fan_in * fan_out + (k * fan_out + unit)[None, :, :]
            written = (part < parts) & inside[None, :, :]
            for_means += tl.load(mine, written, 0.0)
            for_variances += tl.load(mine + fan_in * fan_out, written, 0.0)
        precision, variance = tl.load(precisions + at, inside, 0.0), tl.exp(2 * log_sd)
        exists = precision > 0
        kl = tl.where(exists, 0.5 * (precision * (variance + mean * mean) - 1) - log_sd, 0.0)
        tl.store(kl_terms + tl.program_id(0) * tl.num_programs(1) + tl.program_id(1), tl.sum(kl))
        step = 2 * tl.load(batch)
        weight, state = tl.load(kl_weights + step), (parameters, first_moment, second_moment)
        by_mean = tl.sum(for_means, 0) + weight * precision * mean
        by_log_sd = 2 * variance * tl.sum(for_variances, 0) + weight * (precision * variance - 1)
        by_mean, by_log_sd = tl.where(exists, by_mean, 0.0), tl.where(exists, by_log_sd, 0.0)
        mean = _adam(mean, by_mean, at, inside, state, adam_steps + step)
        log_sd = _adam(log_sd, by_log_sd, count + at, inside, state, adam_steps + step)
    high, variance = leading(mean), tl.exp(2 * log_sd)
    by_unit += unit * padded_in + k
    tl.store(by_unit, high, inside)
    tl.store(by_unit + padded_in * padded_out, mean - high, inside)
    tl.store(by_unit + 2 * padded_in * padded_out, variance, inside)
    by_input += k * padded_out + unit
    tl.store(by_input, mean, inside)
    tl.store(by_input + padded_in * padded_out, variance, inside)


@triton.jit
def _total(terms: tl.tensor, length: tl.constexpr) -> tl.tensor:
    sums = tl.zeros((_TERMS_AT_ONCE,), tl.float32)
    for start in range(0, length, _TERMS_AT_ONCE):
        index = start + tl.arange(0, _TERMS_AT_ONCE)
        sums += tl.load(terms + index, index < length, 0.0)
    return tl.sum(sums)


@triton.jit
def finish(
    parameters: tl.tensor,
    first_moment: tl.tensor,
    second_moment: tl.tensor,
    adam_steps: tl.tensor,
    kl_weights: tl.tensor,
    batch: tl.tensor,
    misfits: tl.tensor,
    kl_terms: tl.tensor,
    epoch_loss: tl.tensor,
    count: tl.constexpr,
    is_inferred: tl.constexpr,
    misfit_count: tl.constexpr,
    kl_count: tl.constexpr,
    train_rows: tl.constexpr,
    batch_size: tl.constexpr,
) -> None:
    """Add up the loss, move σ, and go on to the next batch, all in one program."""
    index = tl.load(batch)
    left = train_rows - index * batch_size
    seen = tl.minimum(left, batch_size).to(tl.float32)
    precision, a, log_t = noise_precision(parameters + count - 1, count, is_inferred)
    misfit = precision * _total(misfits, misfit_count)
    loss = seen * (a + _LOG_ROOT_2_PI) + 0.5 * misfit
    loss += tl.load(kl_weights + 2 * index) * _total(kl_terms, kl_count)
    if is_inferred:
        weight, t2 = tl.load(kl_weights + 2 * index + 1), tl.exp(2 * log_t)
        sigma = tl.exp(a + 0.5 * t2)
        loss += weight * (sigma - a - log_t - _LOG_ROOT_2_PI - 0.5)
        state, step = (parameters, first_moment, second_moment), adam_steps + 2 * index
        _adam(a, seen - misfit + weight * (sigma - 1), count - 1, None, state, step)
        _adam(log_t, 2 * t2 * misfit + weight * (t2 * sigma - 1), 2 * count - 1, None, state, step)
    total = tl.load(epoch_loss) + loss.to(tl.float64)
    tl.debug_barrier()
    tl.store(epoch_loss, total)
    tl.store(batch, tl.where(left > batch_size, index + 1, 0))
