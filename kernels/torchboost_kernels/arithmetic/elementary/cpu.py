from typing import Any

import numpy as np

from ... import simd
from ...threads import inline
from ..exp2 import LOG2_E
from . import EXP, LIMIT, LN2_HIGH, LN2_LOW, LOG, ROOT_2

_EXP = np.array(EXP)
_LOG = np.array(LOG)
ROUNDER = 1.5 * 2.0**52  # adding it to a number below 2**51 leaves the nearest integer in the last bits


@inline
def exp(exponent: float) -> float:
    exponent = exponent if exponent > -LIMIT else -LIMIT
    exponent = exponent if exponent < LIMIT else LIMIT
    whole = np.rint(exponent * LOG2_E)
    rest = exponent - whole * LN2_HIGH - whole * LN2_LOW
    power = 0.0
    for term in range(len(EXP)):
        power = power * rest + _EXP[term]
    return power * np.int64((np.int64(whole) + 1023) << 52).view(np.float64)


@inline
def vector_exp(exponents: Any) -> Any:
    """`exp` of each lane. The series is one long chain, so a vector of several registers runs much faster."""
    exponents = simd.choose_less(exponents, -LIMIT, -LIMIT, exponents)
    exponents = simd.choose_less(exponents, LIMIT, exponents, LIMIT)
    shifted = simd.add(simd.multiply(exponents, LOG2_E), ROUNDER)
    whole = simd.subtract(shifted, ROUNDER)
    rest = simd.subtract(exponents, simd.multiply(whole, LN2_HIGH))
    rest = simd.subtract(rest, simd.multiply(whole, LN2_LOW))
    power = simd.add(simd.multiply(rest, _EXP[0]), _EXP[1])
    for term in range(2, len(EXP)):
        power = simd.add(simd.multiply(power, rest), _EXP[term])
    scale = simd.shift_left(simd.add(simd.reinterpret(shifted, np.int64), 1023), 52)
    return simd.multiply(power, simd.reinterpret(scale, np.float64))


@inline
def log(value: float) -> float:
    whole = (np.float64(value * ROOT_2).view(np.int64) >> 52) - 1023
    near_one = value * np.int64((1023 - whole) << 52).view(np.float64)
    ratio = (near_one - 1) / (near_one + 1)
    series = 0.0
    for term in range(len(LOG)):
        series = series * (ratio * ratio) + _LOG[term]
    return whole * LN2_HIGH + (whole * LN2_LOW + series * ratio)
