"""Counter-based random numbers: Threefry-4×32-13 (Salmon et al. 2011), then Box–Muller.

A number is a function of where it is used, not of what was drawn before it. So there is no
generator state to checkpoint, and threads need not take turns.
"""

import math

import numpy as np

from bnnbench.compiling.compiler import inline, kernel
from bnnbench.compiling.simd import (
    LANES,
    Vector,
    lane_numbers,
    load,
    reinterpret,
    signed_to_float,
    splat_word,
    sqrt,
    store,
)
from bnnbench.compiling.special import log, sin_cos

BLOCK = 4 * LANES  # numbers are made this many at a time
TRAINING, SHUFFLING, PREDICTION = range(3)  # each purpose has a key of its own
_KEY_PARITY = 0x1BD11BDA

Words = tuple[Vector, Vector, Vector, Vector]
Stream = tuple[int, int, int, int]  # seed, purpose, and two counters of the caller's choosing


@inline
def _round(x: Words, first: int, second: int) -> Words:
    a, b, c, d = x
    a, c = a + b, c + d
    b = ((b << first) | (b >> (32 - first))) ^ a
    d = ((d << second) | (d >> (32 - second))) ^ c
    return a, d, c, b


@inline
def _add_key(x: Words, key: tuple[int, ...], count: int) -> Words:
    return (
        x[0] + key[count % 5],
        x[1] + key[(count + 1) % 5],
        x[2] + key[(count + 2) % 5],
        x[3] + (key[(count + 3) % 5] + count),
    )


_ROTATIONS = ((10, 26), (11, 21), (13, 27), (23, 5), (6, 20), (17, 11), (25, 10), (18, 20))


@inline
def threefry(stream: Stream, part: int, block: int) -> Words:
    """Return one BLOCK of random words, as a pure function of these counters."""
    seed, purpose, major, minor = stream
    key = (seed, purpose, 0, 0, _KEY_PARITY ^ seed ^ purpose)
    x = (lane_numbers() + block * LANES, splat_word(part), splat_word(minor), splat_word(major))
    for count in range(3):
        x = _add_key(x, key, np.int64(count))
        for step in range(4):
            first, second = _ROTATIONS[count % 2 * 4 + step]
            x = _round(x, first, second)
    first, second = _ROTATIONS[4]
    a, d, c, b = _round(_add_key(x, key, np.int64(3)), first, second)
    return a, b, c, d


@inline
def _box_muller(first: Vector, second: Vector) -> tuple[Vector, Vector]:
    """Turn words into normals. 31 bits give a radius of up to 6.6, and the last bit a sign."""
    uniform = (signed_to_float(first >> 1) + 0.5) * 2.0**-31
    radius = reinterpret(reinterpret(sqrt(-2 * log(uniform))) ^ (first << 31))
    sine, cosine = sin_cos(signed_to_float(second) * (math.pi * 2.0**-32))
    return radius * sine, radius * cosine


@kernel
def fill_normal(out: np.ndarray, count: int, stream: Stream, part: int) -> None:
    """Write `count` standard normal numbers, rounded up to a whole BLOCK."""
    # Two short loops keep more work in flight than one long one.
    for start in range(0, count, BLOCK):
        a, b, c, d = threefry(stream, part, start // BLOCK)
        store(out, start, reinterpret(a))
        store(out, start + LANES, reinterpret(b))
        store(out, start + 2 * LANES, reinterpret(c))
        store(out, start + 3 * LANES, reinterpret(d))
    for start in range(0, (count + BLOCK - 1) // BLOCK * BLOCK, 2 * LANES):
        u, v = _box_muller(reinterpret(load(out, start)), reinterpret(load(out, start + LANES)))
        store(out, start, u)
        store(out, start + LANES, v)


@kernel
def shuffle(order: np.ndarray, words: np.ndarray, seed: int, epoch: int) -> None:
    """Fill `order` with a permutation (Fisher–Yates, inside out). `words` holds one BLOCK."""
    for start in range(0, len(order), BLOCK):
        vectors = threefry((seed, SHUFFLING, epoch, 0), np.int64(0), start // BLOCK)
        for i in range(4):
            store(words, i * LANES, vectors[i])
        for row in range(start, min(start + BLOCK, len(order))):
            other = np.uint64(words[np.uint64(row - start)]) * np.uint64(row + 1) >> np.uint64(32)
            order[np.uint64(row)] = order[other]
            order[other] = row
