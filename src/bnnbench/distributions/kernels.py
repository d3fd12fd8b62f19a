"""Sums over the components of a large Gaussian mixture, compiled and in single precision.

A posterior has hundreds of components for each row, and a quantile or a bounded mean visits them
all many times. Each row is measured from its own centre and in its own unit, so that single
precision is enough.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from bnnbench.compiling.compiler import entry_point
from bnnbench.compiling.simd import LANES, bitmask, load, splat, store, where
from bnnbench.compiling.special import clip, exp, normal_tail
from bnnbench.core.support import Support
from bnnbench.distributions.atoms import normal_lattice
from bnnbench.distributions.warps import Warp

_HUGE = 1e18  # its square still fits
_ROUNDER = 1.5 * 2**23  # adding it and taking it away leaves a whole number
_MOST_STEPS = 2.0**21  # farther from the centre than this, rounding changes nothing that counts


@entry_point
def _add_distribution(components: np.ndarray, y: np.ndarray, sums: np.ndarray) -> None:
    """Write the mass below and above each y, and the density there. Lanes of NaN need none."""
    for block in range(y.shape[0]):
        for level in range(y.shape[1]):
            at, below, above, density = load(y, (block, level, 0)), splat(0), splat(0), splat(0)
            for k in range(components.shape[1] if bitmask(at > -math.inf) else 0):
                inverse, weight = (
                    load(components, (block, k, 3, 0)),
                    load(components, (block, k, 2, 0)),
                )
                z = (at - load(components, (block, k, 0, 0))) * inverse
                height, tail = normal_tail(where(z > 0, z, 0 - z))
                below += weight * where(z > 0, 1 - tail, tail)
                above += weight * where(z > 0, tail, 1 - tail)
                density += weight * height * inverse
            store(sums, (block, level, 0, 0), below)
            store(sums, (block, level, 1, 0), above)
            store(sums, (block, level, 2, 0), density)


@entry_point
def _add_powers(
    components: np.ndarray, lattice: np.ndarray, maps: np.ndarray, is_log: bool, sums: np.ndarray
) -> None:
    """Write the means of v, v², u and u², for each row's value v and its nearest in the support, u.

    `maps` has the constants of `Packed.moments_on`, by row. u is measured from `start`, the nearest
    value to the centre, so that a row which lies on a bound keeps its digits.
    """
    for block in range(len(maps)):
        rate, knee = load(maps, (block, 0, 0)), load(maps, (block, 1, 0))
        start, per_step = load(maps, (block, 2, 0)), load(maps, (block, 3, 0))
        low, high = load(maps, (block, 4, 0)), load(maps, (block, 5, 0))
        step, per_rate = 1 / per_step, 1 / rate
        first, second, third, fourth = splat(0), splat(0), splat(0), splat(0)
        for k in range(components.shape[1]):
            mean, scale = load(components, (block, k, 0, 0)), load(components, (block, k, 1, 0))
            a, b, c, d = splat(0), splat(0), splat(0), splat(0)
            for atom in range(lattice.shape[2]):
                v, weight = mean + scale * lattice[0, k, atom], lattice[1, k, atom]
                if is_log:
                    curved = where(v > knee, knee, v)
                    t = rate * curved
                    grown = exp(clip(t, -80, 40))
                    near = curved * (1 + t * (0.5 + t * (1 / 6)))  # eᵗ − 1 would lose its digits
                    v = where(t * t > 1e-3, (grown - 1) * per_rate, near) + grown * (v - curved)
                u = where(v > high, high, where(low > v, low, v))
                steps = (u - start) * per_step
                whole = step * ((steps + _ROUNDER) - _ROUNDER)
                u = where(steps * steps > _MOST_STEPS**2, u - start, whole)
                a, b = a + weight * v, b + weight * v * v
                c, d = c + weight * u, d + weight * u * u
            share = load(components, (block, k, 2, 0))
            first, second = first + share * a, second + share * b
            third, fourth = third + share * c, fourth + share * d
        for index, total in enumerate((first, second, third, fourth)):
            store(sums, (block, index, 0), total)


def _in_lanes(values: np.ndarray) -> np.ndarray:
    """Turn (..., rows) into (blocks, ..., LANES). Copies of the last row fill the last block."""
    rows = values.shape[-1]
    values = (
        values[..., np.arange(rows + -rows % LANES).clip(max=rows - 1)] if rows % LANES else values
    )
    blocks = values.reshape(*values.shape[:-1], -1, LANES)
    return np.ascontiguousarray(np.moveaxis(blocks, -2, 0), np.float32)


class Packed(NamedTuple):
    """A mixture as the kernels read it."""

    components: np.ndarray  # (blocks, components, 4, LANES): mean, scale, weight and 1 / scale
    centres: np.ndarray
    units: np.ndarray

    @classmethod
    def of(cls, means: np.ndarray, scales: np.ndarray, weights: np.ndarray) -> Self:
        centres, units = (np.einsum("kr,kr->r", weights, v) for v in (means, scales))
        stacked = np.empty((len(means), 4, means.shape[1]), np.float32)
        np.multiply(means - centres, 1 / units, out=stacked[:, 0])
        np.multiply(scales, 1 / units, out=stacked[:, 1])
        stacked[:, 2] = weights
        stacked[:, 3] = 1 / np.maximum(stacked[:, 1], 1 / _HUGE)
        return cls(_in_lanes(stacked), centres, units)

    def _by_row(self, sums: np.ndarray) -> np.ndarray:
        rows = np.moveaxis(sums, 0, -2).reshape(*sums.shape[1:-1], -1)
        return rows[..., : len(self.centres)].astype(float)

    def cdf_and_density(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        at = _in_lanes(((y - self.centres) / self.units).clip(-_HUGE, _HUGE))
        sums = np.empty((*at.shape[:2], 3, LANES), np.float32)
        _add_distribution(self.components, at, sums)
        below, above, density = self._by_row(sums).swapaxes(0, 1)
        # The smaller of the two sums has the digits, in either tail.
        return below / np.maximum(below + above, 1 / _HUGE), density / self.units

    def moments_on(self, support: Support, warp: Warp | None) -> np.ndarray:
        """Return what `Predictive.moments_on` does, where any warp is a logarithm.

        Back from a logarithm, a value is (e^(rate × x) − 1) / rate from the centre's, in units of
        the slope there, up to the knee. A centre beyond the knee has the knee's slope.
        """
        origins, units, knees = self.centres, self.units, np.full(len(self.units), _HUGE)
        components = self.components
        if warp:
            knees = (warp.inward(warp.origin + warp.knee) - origins) / units
            origins = np.minimum(origins, origins + knees * units)
            if (knees < 0).any():
                components = components.copy()
                components[:, :, 0] -= _in_lanes(np.minimum(knees, 0))[:, None]
            units, origins = units * np.exp(origins.clip(-600)), warp.outward(origins)
        ends = np.array([support.onto(origins), *np.broadcast_arrays(*support[:2], origins)[:2]])
        start, low, high = (ends - origins) / units
        per_step = units / support.step if support.step else np.full(len(units), _HUGE)
        maps = np.array([self.units, np.maximum(knees, 0), start, per_step, low, high])
        lattice = np.array(normal_lattice(components.shape[1]), np.float32)
        sums = np.empty((len(components), 4, LANES), np.float32)
        _add_powers(components, lattice, _in_lanes(maps.clip(-_HUGE, _HUGE)), bool(warp), sums)
        means, squares = self._by_row(sums).reshape(2, 2, -1).swapaxes(0, 1)
        sds = units * np.sqrt(np.maximum(squares - means**2, 0))
        return np.stack([[origins, ends[0]] + units * means, sds], axis=1)
