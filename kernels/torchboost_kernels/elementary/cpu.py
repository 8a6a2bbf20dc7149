import numpy as np

from ..exp2 import LOG2_E
from ..threads import inline
from . import EXP, LIMIT, LN2_HIGH, LN2_LOW, LOG, ROOT_2

_EXP = np.array(EXP)
_LOG = np.array(LOG)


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
def log(value: float) -> float:
    whole = (np.float64(value * ROOT_2).view(np.int64) >> 52) - 1023
    near_one = value * np.int64((1023 - whole) << 52).view(np.float64)
    ratio = (near_one - 1) / (near_one + 1)
    series = 0.0
    for term in range(len(LOG)):
        series = series * (ratio * ratio) + _LOG[term]
    return whole * LN2_HIGH + (whole * LN2_LOW + series * ratio)
