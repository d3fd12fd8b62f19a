"""Matrix products that skip the zeros which ReLU makes.

About half of a layer's units are silent for a given row at the start of training, and most of
them by the end. A bit mask for each row names the others, so skipping is exact and needs no copy.
The same loop serves the forward pass and both products of the backward pass.

Rows go two at a time, over the units that fired in either: a processor can multiply twice as many
vectors as it can load.
"""

from typing import Any

import numpy as np

from bnnbench.methods.mfvi.native.compiler import HAS_AVX512, kernel, lowest_bit
from bnnbench.methods.mfvi.native.layout import MASK_BITS, PITCHES, SPANS
from bnnbench.methods.mfvi.native.simd import item, loader, shifted, store

# The running sums must fit in registers.
_MOST_LANES = 64 if HAS_AVX512 else 16


def _specialise(span: int, transposed: bool) -> Any:
    pitch = PITCHES[span]
    row_step, term_step = (1, pitch) if transposed else (pitch, 1)
    lanes = min(span, _MOST_LANES)
    load = loader(lanes)

    @kernel
    def multiply(
        masks: np.ndarray, a: np.ndarray, b: np.ndarray, start: np.ndarray, out: np.ndarray
    ) -> None:
        start_step = pitch if len(start) > 1 else 0
        for column in range(0, span, lanes):
            for row in range(0, len(masks), 2):
                other = min(row + 1, len(masks) - 1)
                top, bottom = row * start_step + column, other * start_step + column
                top_first, top_second = load(start, top), load(start, top + span)
                bottom_first, bottom_second = load(start, bottom), load(start, bottom + span)
                top_terms, bottom_terms = shifted(a, row * row_step), shifted(a, other * row_step)
                mask = masks[row] | masks[other]
                while mask:
                    k = lowest_bit(mask)
                    mask &= mask - 1
                    weights = shifted(b, k * pitch + column)
                    first, second = load(weights, 0), load(weights, span)
                    top_first += item(top_terms, k * term_step) * first
                    top_second += item(top_terms, k * term_step + span) * second
                    bottom_first += item(bottom_terms, k * term_step) * first
                    bottom_second += item(bottom_terms, k * term_step + span) * second
                store(out, row * pitch + column, top_first)
                store(out, row * pitch + column + span, top_second)
                store(out, other * pitch + column, bottom_first)
                store(out, other * pitch + column + span, bottom_second)

    return multiply


def _for_any_span(transposed: bool) -> Any:
    narrow, medium, wide = (_specialise(span, transposed) for span in SPANS)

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
# `a` is zero outside the masks. A `start` of one row serves every i.
multiply = _for_any_span(transposed=False)
# The same with a[k, i].
multiply_transposed = _for_any_span(transposed=True)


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
