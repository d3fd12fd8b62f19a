"""Mathematical functions for kernels. Those of vectors are accurate to float32 rounding."""

import math

from bnnbench.compiling.compiler import inline, kernel
from bnnbench.compiling.simd import Vector, reinterpret, signed_to_float, where

_LOG_2 = math.log(2)
_LOG_2_HEAD = 355 / 512  # few enough bits that a whole multiple of it is exact
_ROUNDER = 1.5 * 2**23 + 127  # adding it leaves a float's biased exponent in the low bits
_SQRT_HALF_BITS = 0x3F3504F3
_ONE_BITS = 0x3F800000
_MANTISSA = 0x7FFFFF
_EXP2_TERMS = tuple(_LOG_2**n / math.factorial(n) for n in range(7))


@inline
def exp(x: Vector) -> Vector:
    """Return eˣ for −87 < x < 88, as 2ⁿ eʳ with |r| ≤ log(2) / 2 and a Taylor series for eʳ."""
    rounded = x * (1 / _LOG_2) + _ROUNDER
    n = rounded - _ROUNDER
    r = x - n * _LOG_2_HEAD - n * (_LOG_2 - _LOG_2_HEAD)
    series = 1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720)))
    return (1 + r * (1 + r * (0.5 + r * series))) * reinterpret(reinterpret(rounded) << 23)


@inline
def _exp2(x: Vector) -> Vector:
    """Return 2ˣ for −126 < x < 127, as 2ⁿ 2ʳ with |r| ≤ ½. It takes fewer products than `exp`."""
    rounded = x + _ROUNDER
    r, c = x - (rounded - _ROUNDER), _EXP2_TERMS
    series = c[3] + r * (c[4] + r * (c[5] + r * c[6]))
    return (1 + r * (c[1] + r * (c[2] + r * series))) * reinterpret(reinterpret(rounded) << 23)


@inline
def log(x: Vector) -> Vector:
    """Return n log 2 + 2 artanh((m − 1) / (m + 1)), the log of x = 2ⁿ m > 0 with √½ ≤ m < √2."""
    bits = reinterpret(x) + (_ONE_BITS - _SQRT_HALF_BITS)
    n = signed_to_float(bits >> 23) - 127
    m = reinterpret((bits & _MANTISSA) + _SQRT_HALF_BITS)
    s = (m - 1) / (m + 1)
    s2 = s * s
    return n * _LOG_2 + s * (2 + s2 * (2 / 3 + s2 * (2 / 5 + s2 * (2 / 7))))


@inline
def sin_cos(x: Vector) -> tuple[Vector, Vector]:
    """Return the sine and the cosine by their Taylor series, for |x| ≤ π / 2."""
    x2 = x * x
    odd = 1 / 120 - x2 * (1 / 5040 - x2 * (1 / 362880 - x2 * (1 / 39916800)))
    even = 1 / 24 - x2 * (1 / 720 - x2 * (1 / 40320 - x2 * (1 / 3628800)))
    return x * (1 - x2 * (1 / 6 - x2 * odd)), 1 - x2 * (0.5 - x2 * even)


@inline
def clip(x: Vector, low: float, high: float) -> Vector:
    """Limit each lane to a range. NaN passes through, so that a diverging run is noticed."""
    return where(x > high, high, where(low > x, low, x))


# Beyond this many SDs the normal tail is below 2⁻²⁵, so 1 − tail is 1 in float32.
TAIL_CUT = 5.5
_LOG2_PEAK = -0.5 * math.log2(2 * math.pi)


@inline
def normal_tail(z: Vector) -> tuple[Vector, Vector]:
    """Return φ(z) and Φ(−z) for z ≥ 0, both 0 past TAIL_CUT (Abramowitz and Stegun 26.2.17)."""
    density = where(z > TAIL_CUT, 0, _exp2(z * z * (-0.5 / _LOG_2) + _LOG2_PEAK))
    t = 1 / (1 + 0.2316419 * z)
    series = -0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))
    return density, density * t * (0.319381530 + t * series)


@kernel
def digamma(x: float) -> float:
    """Return ψ(x) for one number, by the recurrence up to 10 and then the asymptotic series."""
    shift = 0.0
    while 0 < x < 10:
        shift, x = shift - 1 / x, x + 1
    s = 1 / (x * x)
    return shift + math.log(x) - 0.5 / x - s * (1 / 12 - s * (1 / 120 - s / 252))
