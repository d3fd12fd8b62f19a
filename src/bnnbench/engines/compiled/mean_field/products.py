"""Matrix products that skip the zeros which ReLU makes.

About half of a layer's units are silent for a given row at the start of training, and most of
them by the end. A bit mask for each row names the others, so skipping is exact and needs no copy.
The same loop serves the forward pass and both products of the backward pass.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bnnbench.compiling.compiler import HAS_AVX512, kernel, lowest_bit
from bnnbench.compiling.simd import LANES, item, loader, prefetch, shifted, squarer, store
from bnnbench.engines.compiled.mean_field.layout import MASK_BITS, PITCHES, SPANS

# The floats in eight registers: enough running sums to hide a multiply-add's latency.
_MOST_SUMS = 128 if HAS_AVX512 else 64
_ROWS_AHEAD = 2


def _sparse(span: int, transposed: bool, squares: bool) -> Any:
    """Build a product. With `squares`, it squares the first of a pair to spare loading both."""
    pitch = PITCHES[span]
    row_step, term_step = (1, pitch) if transposed else (pitch, 1)
    together = 2 * span <= _MOST_SUMS  # both halves of the pairs in one sweep, or one each
    streamed = span if squares and not transposed else 2 * span  # floats a row, read only once
    load, square = loader(span), squarer(span)

    @kernel
    def multiply(
        masks: np.ndarray, a: np.ndarray, b: np.ndarray, start: np.ndarray, out: np.ndarray
    ) -> None:
        start_step = pitch if len(start) > 1 else 0
        for half in range(0, span if together else 2 * span, span):
            for row in range(len(masks)):
                if span == SPANS[-1] and not half:  # narrower layers stay in the cache
                    for line in range(0, streamed, LANES):
                        prefetch(out if transposed else a, (row + _ROWS_AHEAD) * pitch + line)
                    for line in range(2 * row, 2 * row + 2):  # the next block of `b`, bit by bit
                        prefetch(b, span * pitch + line * LANES)
                first = load(start, row * start_step + half)
                second = load(start, row * start_step + span)
                terms = shifted(a, row * row_step + (0 if squares else half))
                mask = masks[row]
                while mask:
                    k = lowest_bit(mask)
                    mask &= mask - 1
                    weights = shifted(b, k * pitch + half)
                    term = item(terms, k * term_step)
                    first += (term * term if squares and half else term) * load(weights, 0)
                    if together and squares:
                        second += square(term) * load(weights, span)
                    elif together:
                        second += item(terms, k * term_step + span) * load(weights, span)
                store(out, row * pitch + half, first)
                if together:
                    store(out, row * pitch + span, second)

    return multiply


def _dense(span: int, transposed: bool) -> Any:
    """Build a product for the inputs, whose masks are all alike. Two rows share each load of `b`.

    One row's square is loaded and the other's computed, since loads and products are both scarce.
    """
    pitch = PITCHES[span]
    row_step, term_step = (1, pitch) if transposed else (pitch, 1)
    lanes = min(span, _MOST_SUMS // 4)
    load, square = loader(lanes), squarer(lanes)

    @kernel
    def multiply(
        masks: np.ndarray, a: np.ndarray, b: np.ndarray, start: np.ndarray, out: np.ndarray
    ) -> None:
        start_step = pitch if len(start) > 1 else 0
        terms = lowest_bit(~masks[0]) if ~masks[0] else MASK_BITS
        for column in range(0, span, lanes):
            for top in range(0, len(masks), 2):
                bottom = min(top + 1, len(masks) - 1)
                here, there = top * start_step + column, bottom * start_step + column
                top_first, top_second = load(start, here), load(start, here + span)
                bottom_first, bottom_second = load(start, there), load(start, there + span)
                for k in range(terms):
                    first, second = load(b, k * pitch + column), load(b, k * pitch + column + span)
                    here, there = top * row_step + k * term_step, bottom * row_step + k * term_step
                    top_first += item(a, here) * first
                    top_second += item(a, here + span) * second
                    bottom_first += item(a, there) * first
                    bottom_second += square(item(a, there)) * second
                store(out, top * pitch + column, top_first)
                store(out, top * pitch + column + span, top_second)
                store(out, bottom * pitch + column, bottom_first)
                store(out, bottom * pitch + column + span, bottom_second)

    return multiply


def _for_any_span(for_span: Callable[[int], Any]) -> Any:
    narrow, medium, wide = map(for_span, SPANS)

    @kernel
    def multiply(
        span: int,
        masks: np.ndarray,
        a: np.ndarray,
        b: np.ndarray,
        start: np.ndarray,
        out: np.ndarray,
    ) -> None:
        if span == SPANS[0]:
            narrow(masks, a, b, start, out)
        elif span == SPANS[1]:
            medium(masks, a, b, start, out)
        else:
            wide(masks, a, b, start, out)

    return multiply


# out[i] = start[i] + Σ a[i, k] b[k], over the bits k of masks[i], for both halves of the pairs.
# A `start` of one row serves every i. The transposed ones read a[k, i].
multiply_signal = _for_any_span(partial(_sparse, transposed=False, squares=False))
multiply = _for_any_span(partial(_sparse, transposed=False, squares=True))
multiply_transposed = _for_any_span(partial(_sparse, transposed=True, squares=True))
multiply_inputs = _for_any_span(partial(_dense, transposed=False))
multiply_inputs_transposed = _for_any_span(partial(_dense, transposed=True))


@kernel
def transpose_masks(masks: np.ndarray, out: np.ndarray) -> None:
    """Bit i of out[k] becomes bit k of masks[i], by swapping ever smaller quadrants."""
    for i in range(MASK_BITS):
        out[i] = masks[i] if i < len(masks) else 0
    size, low = MASK_BITS // 2, 0xFFFFFFFF
    for _ in range(6):
        for first in range(0, MASK_BITS, 2 * size):
            for i in range(first, first + size):
                here, there = np.uint64(i), np.uint64(i + size)
                swapped = ((out[here] >> size) ^ out[there]) & low
                out[here] ^= swapped << size
                out[there] ^= swapped
        size >>= 1
        low ^= low << size
