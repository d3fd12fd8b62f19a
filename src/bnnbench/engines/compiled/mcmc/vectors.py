"""Loops over whole rows, plain enough for LLVM to vectorise."""

import numba
import numpy as np

from bnnbench.engines.compiled.compiler import inline


# A sum is vectorised only if its terms may be reordered.
@numba.njit(fastmath={"reassoc", "contract"}, no_cpython_wrapper=True, _nrt=False)
def dot(a: np.ndarray, b: np.ndarray) -> float:
    result = 0.0
    for i in range(len(a)):
        result += a[i] * b[i]
    return result


@inline
def assign(out: np.ndarray, factor: float, values: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = factor * values[i]


@inline
def add(out: np.ndarray, factor: float, values: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] += factor * values[i]


@inline
def multiply(out: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] *= values[i]
