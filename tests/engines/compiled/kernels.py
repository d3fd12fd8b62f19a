"""Ways into the native kernels that only tests need."""

import numba
import numpy as np

from bnnbench.compiling.simd import LANES, load, store
from bnnbench.engines.compiled import random


@numba.njit
def _fill(out, count, stream, part):
    random.fill_normal(out, count, stream, part)


def normals(count, stream, part=0):
    out = np.zeros(count + random.BLOCK, np.float32)
    _fill(out, count, stream, part)
    return out[:count]


@numba.njit
def threefry_words(stream, part, block):
    out = np.zeros((4, LANES), np.uint32)
    words = random.threefry(stream, part, block)
    for index in range(4):
        store(out, index * LANES, words[index])
    return out


@numba.njit
def permutation(size, seed, epoch):
    order = np.zeros(size, np.int64)
    random.shuffle(order, np.zeros(random.BLOCK, np.uint32), seed, epoch)
    return order


def elementwise(function, pick=None):
    """Lift a vector function, or one of the two that it returns, to arrays."""

    @numba.njit
    def apply(values):
        out = np.zeros_like(values)
        for start in range(0, len(values), LANES):
            if pick is None:
                store(out, start, function(load(values, start)))
            else:
                store(out, start, function(load(values, start))[pick])
        return out

    return apply
