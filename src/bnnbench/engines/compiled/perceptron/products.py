"""The matrix products of one block, in register tiles.

Each loops over the units that a tile's mask names. The others are 0 in all of its rows, so to skip
them is exact.
"""

import numpy as np

from bnnbench.compiling.compiler import HAS_AVX512, inline, kernel, lowest_bit
from bnnbench.compiling.simd import LANES, load, shifted, store
from bnnbench.engines.compiled.perceptron.layout import PANEL, TILES, WORD
from bnnbench.engines.compiled.perceptron.tiles import (
    TILE,
    Tile,
    add_products,
    add_scaled,
    gated,
    load_tile,
    repeated,
    spread_unit,
    store_tile,
    sum_rows,
    used_lanes,
)

# What becomes of a product: it is stored; or passed through ReLU, with a mask of the units that
# fired; or kept where the activation that it replaces was positive.
AS_IT_IS, RECTIFIED, GATED = range(3)
_PANELS_A_WORD = WORD // LANES
# The tiles that the registers hold: two panels of the same rows, or else more rows of a lone panel.
_TOGETHER = 2 if HAS_AVX512 else 1


@inline
def _finish(
    sums: Tile, out: np.ndarray, masks: np.ndarray, panel: int, tile: int, ending: int
) -> None:
    at = panel * PANEL + tile * TILE * LANES
    if ending == RECTIFIED:
        sums = gated(sums, sums)
        word, place = np.uint64(panel // _PANELS_A_WORD * TILES + tile), panel % _PANELS_A_WORD
        masks[word] = (masks[word] if place else 0) | used_lanes(sums) << place * LANES
    elif ending == GATED:
        sums = gated(sums, load_tile(out, at))
    store_tile(out, at, sums)


@kernel
def multiply(
    given: np.ndarray,
    live: np.ndarray,
    terms: int,
    weights: np.ndarray,
    panels: int,
    out: np.ndarray,
    masks: np.ndarray,
    ending: int,
) -> None:
    """Set `out` to given @ weights + biases, and fill its `masks`. `live` masks `given`."""
    pitch, words = (terms + 1) * LANES, (terms + WORD - 1) // WORD
    paired = panels & ~1 if HAS_AVX512 else 0
    for panel in range(0, paired, 2):
        for tile in range(TILES):
            a = repeated(load(weights, panel * pitch + terms * LANES))
            b = repeated(load(weights, (panel + 1) * pitch + terms * LANES))
            for word in range(words):
                rows = shifted(given, word * _PANELS_A_WORD * PANEL + tile * TILE * LANES)
                left = shifted(weights, panel * pitch + word * WORD * LANES)
                right = shifted(left, pitch)
                mask = live[np.uint64(word * TILES + tile)]
                while mask:
                    k = lowest_bit(mask)
                    mask &= mask - 1
                    unit = spread_unit(shifted(rows, k + k // LANES * (PANEL - LANES)), 0)
                    a = add_scaled(a, unit, load(left, k * LANES))
                    b = add_scaled(b, unit, load(right, k * LANES))
            _finish(a, out, masks, panel, tile, ending)
            _finish(b, out, masks, panel + 1, tile, ending)
    for panel in range(paired, panels):
        for tile in range(0, TILES, _TOGETHER):
            a = b = repeated(load(weights, panel * pitch + terms * LANES))
            for word in range(words):
                rows = shifted(given, word * _PANELS_A_WORD * PANEL + tile * TILE * LANES)
                left = shifted(weights, panel * pitch + word * WORD * LANES)
                at = word * TILES + tile
                mask = live[np.uint64(at)] | live[np.uint64(at + _TOGETHER - 1)]
                while mask:
                    k = lowest_bit(mask)
                    mask &= mask - 1
                    column = shifted(rows, k + k // LANES * (PANEL - LANES))
                    a = add_scaled(a, spread_unit(column, 0), load(left, k * LANES))
                    if HAS_AVX512:
                        b = add_scaled(b, spread_unit(column, TILE * LANES), load(left, k * LANES))
            _finish(a, out, masks, panel, tile, ending)
            if HAS_AVX512:
                _finish(b, out, masks, panel, tile + 1, ending)


@kernel
def add_gradients(
    given: np.ndarray,
    live: np.ndarray,
    terms: int,
    deltas: np.ndarray,
    panels: int,
    out: np.ndarray,
) -> None:
    """Add givenᵀ @ deltas to `out`, and Σ deltas to its biases, a tile of `deltas` at a time."""
    pitch, words = (terms + 1) * LANES, (terms + WORD - 1) // WORD
    paired = panels & ~1 if HAS_AVX512 else 0
    for panel in range(0, paired, 2):
        biases = panel * pitch + terms * LANES
        for tile in range(TILES):
            a = load_tile(deltas, panel * PANEL + tile * TILE * LANES)
            b = load_tile(deltas, (panel + 1) * PANEL + tile * TILE * LANES)
            store(out, biases, load(out, biases) + sum_rows(a))
            store(out, biases + pitch, load(out, biases + pitch) + sum_rows(b))
            for word in range(words):
                rows = shifted(given, word * _PANELS_A_WORD * PANEL + tile * TILE * LANES)
                left = shifted(out, panel * pitch + word * WORD * LANES)
                right = shifted(left, pitch)
                mask = live[np.uint64(word * TILES + tile)]
                while mask:
                    k = lowest_bit(mask)
                    mask &= mask - 1
                    unit = spread_unit(shifted(rows, k + k // LANES * (PANEL - LANES)), 0)
                    first = add_products(load(left, k * LANES), unit, a)
                    second = add_products(load(right, k * LANES), unit, b)
                    store(left, k * LANES, first)
                    store(right, k * LANES, second)
    for panel in range(paired, panels):
        biases = panel * pitch + terms * LANES
        for tile in range(0, TILES, _TOGETHER):
            a = load_tile(deltas, panel * PANEL + tile * TILE * LANES)
            b = load_tile(deltas, panel * PANEL + (tile + _TOGETHER - 1) * TILE * LANES)
            sums = load(out, biases) + sum_rows(a)
            store(out, biases, sums + sum_rows(b) if HAS_AVX512 else sums)
            for word in range(words):
                rows = shifted(given, word * _PANELS_A_WORD * PANEL + tile * TILE * LANES)
                left = shifted(out, panel * pitch + word * WORD * LANES)
                at = word * TILES + tile
                mask = live[np.uint64(at)] | live[np.uint64(at + _TOGETHER - 1)]
                while mask:
                    k = lowest_bit(mask)
                    mask &= mask - 1
                    column = shifted(rows, k + k // LANES * (PANEL - LANES))
                    sums = add_products(load(left, k * LANES), spread_unit(column, 0), a)
                    if HAS_AVX512:
                        sums = add_products(sums, spread_unit(column, TILE * LANES), b)
                    store(left, k * LANES, sums)
