import numpy as np

from ...threads import inline
from . import COEFFICIENTS, FLOOR

_C5, _C4, _C3, _C2, _C1 = map(np.float32, COEFFICIENTS)


@inline
def exp2(exponent: np.float32) -> np.float32:
    exponent = exponent if exponent > np.float32(FLOOR) else np.float32(FLOOR)
    whole = np.floor(exponent)
    f = exponent - whole
    power = ((((_C5 * f + _C4) * f + _C3) * f + _C2) * f + _C1) * f + np.float32(1)
    return power * np.int32((np.int32(whole) + 127) << 23).view(np.float32)
