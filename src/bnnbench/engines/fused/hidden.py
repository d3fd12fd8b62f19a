"""A hidden layer: forwards, backwards to its inputs, and its weights' gradients.

Given inputs h, the pre-activations are N(m, v), with m = h μ and v = h² σ². A layer's units have
two planes. A sampled layer fills them with relu(m + ε √v) and the slope ε / 2√v, and the last
hidden layer with m and v. The backward pass overwrites them with ∂loss/∂m and ∂loss/∂v.

Hopper reads the second operand of a TF32 product only along the summed dimension. The activations
have that layout for the weights' gradients, and the weights are kept in both.
"""

import triton
import triton.language as tl

from bnnbench.engines.mean_field.problem import VARIANCE_FLOOR

_FLOOR = tl.constexpr(VARIANCE_FLOOR)
_IS_COMPILED = tl.constexpr(not triton.knobs.runtime.interpret)  # the interpreter runs no assembly


@triton.jit
def leading(x: tl.tensor) -> tl.tensor:
    """Return the part of `x` that TF32 holds exactly."""
    return (x.to(tl.int32, bitcast=True) & -(2**13)).to(tl.float32, bitcast=True)


@triton.jit
def awaited(sums: tl.tensor) -> tl.tensor:
    """Return a product's sums unchanged, once it and all products before it have finished.

    On Hopper, Triton lets a loop's last products run on into the next turn, which overwrites the
    registers that they still read (triton-lang/triton#9433). It waits for one whose result is
    used. `num_stages=1` would do as well, but then the next tiles are not fetched ahead.
    """
    if _IS_COMPILED:
        sums = tl.inline_asm_elementwise("", "=f,0", [sums], tl.float32, is_pure=False, pack=1)
    return sums


@triton.jit
def span(axis: tl.constexpr, size: tl.constexpr) -> tl.tensor:
    """Return this program's indices along an axis of the grid."""
    return tl.program_id(axis) * size + tl.arange(0, size)


@triton.jit
def normals(
    key: tl.tensor, rows: tl.constexpr, tile_rows: tl.constexpr, tile_units: tl.constexpr
) -> tl.tensor:
    """Return this program's noise. Philox gives four numbers a counter, for four units."""
    counters = span(0, tile_rows)[:, None] + span(1, tile_units // 4)[None, :] * rows
    a, b, c, d = tl.randn4x(key, counters)
    return tl.reshape(tl.join(tl.join(a, b), tl.join(c, d)), (tile_rows, tile_units))


@triton.jit(do_not_specialize=["layer"])
def forward(
    inputs: tl.tensor,
    by_unit: tl.tensor,
    planes: tl.tensor,
    epoch_key: tl.tensor,
    batch: tl.tensor,
    layer: tl.tensor,
    is_sampled: tl.constexpr,
    rows: tl.constexpr,
    fan_in: tl.constexpr,
    fan_out: tl.constexpr,
    padded_in: tl.constexpr,
    padded_out: tl.constexpr,
    tile_rows: tl.constexpr,
    tile_in: tl.constexpr,
    tile_out: tl.constexpr,
) -> None:
    """Compute both products, then add the noise and apply the ReLU.

    The mean takes three TF32 products, which match float32: its error would add to the residuals.
    """
    row, unit, k = span(0, tile_rows)[:, None], span(1, tile_out)[None, :], tl.arange(0, tile_in)
    inputs += row + k[None, :] * rows
    by_unit += k[:, None] + unit * padded_in
    mean = tl.zeros((tile_rows, tile_out), tl.float32)
    variance = tl.zeros((tile_rows, tile_out), tl.float32)
    for start in range(0, fan_in, tile_in):
        h = tl.load(inputs + start * rows)
        high = tl.load(by_unit + start)
        low = tl.load(by_unit + start + padded_in * padded_out)
        variances = tl.load(by_unit + start + 2 * padded_in * padded_out)
        h_high = leading(h)
        mean = tl.dot(h - h_high, high, mean, input_precision="tf32")
        mean = tl.dot(h_high, low, mean, input_precision="tf32")
        mean = tl.dot(h_high, high, mean, input_precision="tf32")
        variance = awaited(tl.dot(h * h, variances, variance, input_precision="tf32"))
    if is_sampled:
        key = tl.load(epoch_key) + tl.load(batch) + (layer.to(tl.int64) << 32)
        scaled = normals(key, rows, tile_rows, tile_out) * tl.rsqrt(variance + _FLOOR)
        drawn = mean + scaled * (variance + _FLOOR)
        first, second = tl.where(drawn < 0, 0.0, drawn), 0.5 * scaled  # `maximum` would hide NaN
    else:
        first, second = mean, variance
    planes += row + unit * rows
    tl.store(planes, first, unit < fan_out)
    tl.store(planes + padded_out * rows, second, unit < fan_out)


@triton.jit
def weight_gradients(
    inputs: tl.tensor,
    planes: tl.tensor,
    partials: tl.tensor,
    share: tl.constexpr,
    rows: tl.constexpr,
    fan_in: tl.constexpr,
    fan_out: tl.constexpr,
    padded_in: tl.constexpr,
    padded_out: tl.constexpr,
    tile_rows: tl.constexpr,
    tile_in: tl.constexpr,
    tile_out: tl.constexpr,
) -> None:
    """Write ∂loss/∂μ and ∂loss/∂σ² for one `share` of the rows. `update` adds the shares up."""
    k, unit, part = span(0, tile_in)[:, None], span(1, tile_out)[None, :], tl.program_id(2)
    for_means = tl.zeros((tile_in, tile_out), tl.float32)
    for_variances = tl.zeros((tile_in, tile_out), tl.float32)
    for start in range(0, share, tile_rows):
        row = part * share + start + tl.arange(0, tile_rows)
        h = tl.load(inputs + k * rows + row[None, :], (k < fan_in) & (row[None, :] < rows), 0.0)
        at, inside = planes + row[:, None] + unit * rows, row[:, None] < rows
        by_mean = tl.load(at, inside, 0.0)
        by_variance = tl.load(at + padded_out * rows, inside, 0.0)
        for_means = tl.dot(h, by_mean, for_means, input_precision="tf32")
        for_variances = awaited(tl.dot(h * h, by_variance, for_variances, input_precision="tf32"))
    partials += (2 * part * fan_in + k) * fan_out + unit
    exists = (k < fan_in) & (unit < fan_out)
    tl.store(partials, for_means, exists)
    tl.store(partials + fan_in * fan_out, for_variances, exists)


@triton.jit
def backward(
    inputs: tl.tensor,
    by_input: tl.tensor,
    planes: tl.tensor,
    rows: tl.constexpr,
    fan_in: tl.constexpr,
    fan_out: tl.constexpr,
    padded_in: tl.constexpr,
    padded_out: tl.constexpr,
    tile_rows: tl.constexpr,
    tile_in: tl.constexpr,
    tile_out: tl.constexpr,
) -> None:
    """Go back through both products, and the ReLU and the noise of the sampled layer below."""
    row, k, unit = span(0, tile_rows)[:, None], span(1, tile_in)[None, :], tl.arange(0, tile_out)
    planes += row + unit[None, :] * rows
    by_input += unit[:, None] + k * padded_out
    linear = tl.zeros((tile_rows, tile_in), tl.float32)
    quadratic = tl.zeros((tile_rows, tile_in), tl.float32)
    for start in range(0, fan_out, tile_out):
        # The product would cut them anyway. This way they go through registers, in 16-byte loads.
        by_mean = leading(tl.load(planes + start * rows))
        by_variance = leading(tl.load(planes + (start + padded_out) * rows))
        means = tl.load(by_input + start)
        variances = tl.load(by_input + start + padded_in * padded_out)
        linear = tl.dot(by_mean, means, linear, input_precision="tf32")
        quadratic = awaited(tl.dot(by_variance, variances, quadratic, input_precision="tf32"))
    inputs += row + k * rows
    h = tl.load(inputs)
    gradient = tl.where(h > 0, linear + 2 * h * quadratic, 0.0)
    tl.debug_barrier()  # a number may be read by one thread and overwritten by another
    tl.store(inputs, gradient, k < fan_in - 1)
    gradient *= tl.load(inputs + padded_in * rows)
    tl.debug_barrier()
    tl.store(inputs + padded_in * rows, gradient, k < fan_in - 1)
