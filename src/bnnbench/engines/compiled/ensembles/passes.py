"""A step: each tile of rows forward and backward through each network, then Adam."""

import numpy as np

from bnnbench.engines.compiled.compiler import inline, kernel
from bnnbench.engines.compiled.ensembles.layout import GROUP, PITCH, Networks, Scratch
from bnnbench.engines.compiled.simd import (
    LANES,
    Vector,
    item,
    lane_numbers,
    load,
    loader,
    shifted,
    signed_to_float,
    splat,
    sqrt,
    store,
    total,
    where,
)
from bnnbench.engines.compiled.special import clip, exp, log
from bnnbench.engines.ensembles.problem import ADAM_BETAS
from bnnbench.models.likelihoods.base import VARIANCE_FLOOR

Group = tuple[Vector, Vector, Vector, Vector, Vector]
_BETA_1, _BETA_2 = ADAM_BETAS
_HALF = LANES // 2
_load_half = loader(_HALF)


@inline
def _spread(array: np.ndarray, at: int) -> Group:
    """A group's consecutive numbers, each in every lane."""
    near = shifted(array, at)
    return (
        splat(item(near, 0)),
        splat(item(near, 1)),
        splat(item(near, 2)),
        splat(item(near, 3)),
        splat(item(near, 4)),
    )


@inline
def _add_products(sums: Group, a: Group, b: Vector) -> Group:
    return (
        sums[0] + a[0] * b,
        sums[1] + a[1] * b,
        sums[2] + a[2] * b,
        sums[3] + a[3] * b,
        sums[4] + a[4] * b,
    )


@inline
def _activate(z: Vector, gates: np.ndarray, uniforms: np.ndarray, at: int, rate: float) -> Vector:
    kept = splat(1)
    if rate > 0:
        kept = where(load(uniforms, at) > rate, np.float32(1) / (np.float32(1) - rate), 0)
    gate = where(z > 0, kept, 0)
    store(gates, at, gate)
    return z * gate


@inline
def _forward(nets: Networks, network: int, scratch: Scratch, rows: int, rate: float) -> None:
    weights, inputs = nets.parameters[network], nets.inputs
    pitch = weights.shape[1]
    for row in range(0, rows, LANES):
        x, outputs = shifted(scratch.inputs, row), shifted(scratch.outputs, row)
        for output in range(nets.outputs):
            store(outputs, output * PITCH, splat(item(weights, (len(weights) - 1, output))))
        for unit in range(0, nets.units, GROUP):
            z = _spread(weights, inputs * pitch + unit)
            for k in range(inputs):
                z = _add_products(z, _spread(weights, k * pitch + unit), load(x, k * PITCH))
            gates = shifted(scratch.gates, unit * PITCH + row)
            uniforms = shifted(scratch.uniforms, unit * PITCH + row)
            a = _activate(z[0], gates, uniforms, np.int64(0), rate)
            b = _activate(z[1], gates, uniforms, np.int64(PITCH), rate)
            c = _activate(z[2], gates, uniforms, np.int64(2 * PITCH), rate)
            d = _activate(z[3], gates, uniforms, np.int64(3 * PITCH), rate)
            e = _activate(z[4], gates, uniforms, np.int64(4 * PITCH), rate)
            for output in range(nets.outputs):
                v = _spread(weights, (inputs + 1 + output) * pitch + unit)
                f = load(outputs, output * PITCH) + a * v[0] + b * v[1] + c * v[2] + d * v[3]
                store(outputs, output * PITCH, f + e * v[4])


@kernel
def forward(nets: Networks, network: int, scratch: Scratch, rows: int) -> None:
    """Fill `scratch.outputs` and `scratch.gates`."""
    if nets.rates[network] > 0:
        _forward(nets, network, scratch, rows, nets.rates[network])
    else:  # a constant rate compiles to loops with no trace of dropout
        _forward(nets, network, scratch, rows, np.float32(0))


@inline
def _softplus(x: Vector) -> tuple[Vector, Vector]:
    """log(1 + eˣ) and its derivative."""
    small = exp(clip(where(x > 0, 0 - x, x), -87.0, 0.0))
    rounded = 1 + small
    log1p = log(rounded) + (small - (rounded - 1)) / rounded
    return where(x > 0, x, 0) + log1p, where(x > 0, 1, small) / rounded


@kernel
def differentiate_misfit(scratch: Scratch, rows: int) -> float:
    """Replace the outputs by the misfit's derivatives, zero past `rows`. Returns the misfit."""
    outputs, misfit = scratch.outputs, splat(0)
    for row in range(0, rows, LANES):
        real = splat(rows - row) > signed_to_float(lane_numbers())
        error = where(real, load(outputs, row) - load(scratch.targets, row), 0)
        if len(outputs) == 1:
            misfit += error * error
            store(outputs, row, 2 * error)
        else:
            variance, slope = _softplus(load(outputs, PITCH + row))
            variance += VARIANCE_FLOOR
            square = error * error / variance
            misfit += where(real, 0.5 * (square + log(variance)), 0)
            store(outputs, row, error / variance)
            store(outputs, PITCH + row, where(real, 0.5 * slope * (1 - square) / variance, 0))
    return total(misfit)


@inline
def _gates(gates: np.ndarray, at: int) -> Group:
    near = shifted(gates, at)
    return (
        _load_half(near, 0),
        _load_half(near, PITCH),
        _load_half(near, 2 * PITCH),
        _load_half(near, 3 * PITCH),
        _load_half(near, 4 * PITCH),
    )


@inline
def _add_totals(sums: np.ndarray, unit: int, group: Group) -> None:
    for i in range(GROUP):
        sums[np.uint64(unit + i)] += total(group[i])


@kernel
def backward(nets: Networks, network: int, scratch: Scratch, rows: int) -> None:
    """Add Σ_rows e_o x_k gate_u to `sums[o, k, u]`, where e is the misfit's derivative.

    A ReLU's output is its gate times its input, so these sums give both layers' gradients.
    """
    zero = _load_half(scratch.targets, PITCH - _HALF)  # the padding is never written
    for output in range(nets.outputs):
        sums, errors = nets.sums[network, output], splat(0)
        for row in range(0, rows, LANES):
            error = load(scratch.outputs, (output, row))
            errors += error
            for k in range(len(scratch.inputs)):
                store(
                    scratch.weighted, k * PITCH + row, error * load(scratch.inputs, k * PITCH + row)
                )
        nets.gradients[network, -1, output] += total(errors)
        for unit in range(0, nets.units, GROUP):
            for k in range(0, len(sums), 2):
                first = second = (zero, zero, zero, zero, zero)
                for row in range(0, rows, _HALF):
                    gates = _gates(scratch.gates, unit * PITCH + row)
                    x = shifted(scratch.weighted, k * PITCH + row)
                    first = _add_products(first, gates, _load_half(x, 0))
                    second = _add_products(second, gates, _load_half(x, PITCH))
                _add_totals(sums[k], unit, first)
                _add_totals(sums[k + 1], unit, second)


@kernel
def collect_gradients(nets: Networks, network: int) -> None:
    """Turn the sums S into ∂/∂w_ku = Σ_o v_ou S_oku and ∂/∂v_ou = Σ_k w_ku S_oku; clear them."""
    weights, gradients = nets.parameters[network], nets.gradients[network]
    for output in range(nets.outputs):
        sums, row = nets.sums[network, output], nets.inputs + 1 + output
        for unit in range(0, weights.shape[1], LANES):
            outgoing, d_outgoing = load(weights, (row, unit)), splat(0)
            for k in range(nets.inputs + 1):
                at = (k, unit)
                d_outgoing += load(weights, at) * load(sums, at)
                store(gradients, at, load(gradients, at) + outgoing * load(sums, at))
                store(sums, at, splat(0))
            store(gradients, (row, unit), d_outgoing)


@kernel
def update_weights(nets: Networks, rows: int, size: float, epsilon: float) -> float:
    """Take one step, and clear the gradients. Returns the batch's penalty before the step."""
    penalty = splat(0)
    for at in range(0, nets.parameters.size, LANES):
        value = load(nets.parameters, at)
        distance = value - load(nets.anchors, at)
        pull = rows * load(nets.penalties, at) * distance
        penalty += pull * distance
        gradient = load(nets.is_weight, at) * load(nets.gradients, at) + 2 * pull
        first = _BETA_1 * load(nets.first_moment, at) + (1 - _BETA_1) * gradient
        second = _BETA_2 * load(nets.second_moment, at) + (1 - _BETA_2) * gradient * gradient
        store(nets.first_moment, at, first)
        store(nets.second_moment, at, second)
        store(nets.parameters, at, value - size * first / (sqrt(second) + epsilon))
        store(nets.gradients, at, splat(0))
    return total(penalty)
