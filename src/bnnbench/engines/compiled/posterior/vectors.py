"""Arithmetic on whole arrays, which kernels cannot allocate. LLVM vectorises these plain loops."""

import numba
import numpy as np

from bnnbench.compiling.compiler import inline


# A sum is vectorised only if its terms may be reordered.
@numba.njit(fastmath={"reassoc", "contract"}, no_cpython_wrapper=True, _nrt=False)
def dot(a: np.ndarray, b: np.ndarray) -> float:
    """Return the dot product over the length of `a`; `b` may be longer."""
    result = 0.0
    for i in range(len(a)):
        result += a[i] * b[i]
    return result


@inline
def assign(out: np.ndarray, factor: float, values: np.ndarray) -> None:
    """Set `out` to factor × values."""
    for i in range(len(out)):
        out[i] = factor * values[i]


@inline
def add(out: np.ndarray, factor: float, values: np.ndarray) -> None:
    """Add factor × values to `out`."""
    for i in range(len(out)):
        out[i] += factor * values[i]
