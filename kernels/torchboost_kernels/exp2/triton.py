import triton
import triton.language as tl

from . import COEFFICIENTS, FLOOR

_C5, _C4, _C3, _C2, _C1 = map(tl.constexpr, COEFFICIENTS)
_FLOOR = tl.constexpr(FLOOR)


@triton.jit
def exp2(exponent):
    """The caller must launch with `enable_fp_fusion=False`."""
    exponent = tl.maximum(exponent, _FLOOR)
    whole = tl.floor(exponent)
    f = exponent - whole
    power = ((((f * _C5 + _C4) * f + _C3) * f + _C2) * f + _C1) * f + 1.0
    return power * ((whole.to(tl.int32) + 127) << 23).to(tl.float32, bitcast=True)
