"""Arrays for kernels to work in."""

import math

import numpy as np

_CACHE_LINE = 64


def aligned(*shape: int) -> np.ndarray:
    """Float32 zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    memory = np.zeros(size + _CACHE_LINE, np.float32)
    start = -memory.ctypes.data % _CACHE_LINE // memory.itemsize
    return memory[start : start + size].reshape(shape)
