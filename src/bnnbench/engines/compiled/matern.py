"""Matérn kernels of many distances, in double precision, which data without noise needs.

NumPy's exponential takes one number at a time on most processors. The one here is plain arithmetic,
which the compiler turns into vector instructions.
"""

import math
from typing import Any

import numpy as np
from numba import types

from bnnbench.compiling.compiler import entry_point, inline
from bnnbench.compiling.simd import primitive

_LOG_2 = math.log(2)
_ROUNDER = 1.5 * 2**52 + 1023  # adding it leaves a double's biased exponent in the low bits
_TERMS = tuple(1 / math.factorial(n) for n in range(12, -1, -1))


@primitive(lambda rounded: types.float64)
def _power_of_2(context: Any, builder: Any, signature: Any, rounded: Any) -> Any:
    bits = builder.bitcast(rounded, context.get_value_type(types.int64))
    return builder.bitcast(builder.shl(bits, bits.type(52)), rounded.type)


@inline
def _decay(r: float) -> float:
    """Return e⁻ʳ for r ≥ 0, as 2ⁿ eˣ with |x| ≤ log(2) / 2 and a Taylor series for eˣ."""
    r = r if r < 600 else 600.0
    rounded = _ROUNDER - r * (1 / _LOG_2)
    x, series = (_ROUNDER - rounded) * _LOG_2 - r, 0.0
    for term in _TERMS:
        series = series * x + term
    return series * _power_of_2(rounded)


@entry_point
def add_materns(smooth: np.ndarray, rough: np.ndarray, a: float, b: float, tip: float) -> None:
    """Overwrite `smooth` with a × Matérn 5/2 of it + b × Matérn 1/2 of `rough` + `tip`.

    Both hold squared distances.
    """
    for i in range(smooth.shape[0]):
        for j in range(smooth.shape[1]):
            r, other = math.sqrt(5 * smooth[i, j]), math.sqrt(rough[i, j] + tip)
            smooth[i, j] = a * (1 + r + r * r * (1 / 3)) * _decay(r) + b * _decay(other)
