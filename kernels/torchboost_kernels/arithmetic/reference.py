"""Exponentials, logarithms and sums that give the same bits on every path.

Library functions differ between devices, and between a vector's body and its tail, and one changed bit can change a
model. These are series in plain additions and multiplications. The float64 `exp` and `log` are good to a few units in
the last place, and the float32 `exp2` to 3e-7. `cpu.py` and `gpu/common.cuh` repeat them operation for operation.
"""

import math

import torch
from torch import Tensor

EXP_LIMIT = 700.0  # exponents are kept within this, so that the result is a normal number
LN2_HIGH = 0.6931471803691238  # its last 21 bits are zero, so its product with an exponent is exact
LN2_LOW = 1.9082149292705877e-10
ROOT_2 = math.sqrt(2)

EXP_TERMS = tuple(1 / math.factorial(power) for power in reversed(range(14)))  # of x**13 .. 1, for |x| < 0.35
LOG_TERMS = tuple(2 / (2 * power + 1) for power in reversed(range(11)))  # of r**20 .. 1 in 2 * atanh(r) / r
EXP2_TERMS = (0.0018672103, 0.0090166293, 0.05580049, 0.24016415, 0.69315135)  # of f**5 .. f; then 1
EXP2_FLOOR = -100.0  # smaller exponents are raised to this, which keeps the result a normal number
LOG2_E = 1.4426950408889634


def exp(exponent: Tensor) -> Tensor:
    exponent = exponent.clamp(-EXP_LIMIT, EXP_LIMIT)
    whole = (exponent * LOG2_E).round()
    rest = exponent - whole * LN2_HIGH - whole * LN2_LOW
    power = torch.zeros_like(rest)
    for term in EXP_TERMS:
        power = power * rest + term
    return power * _power_of_two(whole.long())


def log(value: Tensor) -> Tensor:
    """Return the logarithm of positive values that are not near the ends of float64's range."""
    whole = ((value * ROOT_2).view(torch.int64) >> 52) - 1023
    near_one = value * _power_of_two(-whole)
    ratio = (near_one - 1) / (near_one + 1)
    series = torch.zeros_like(ratio)
    for term in LOG_TERMS:
        series = series * (ratio * ratio) + term
    return whole.double() * LN2_HIGH + (whole.double() * LN2_LOW + series * ratio)


def _power_of_two(exponent: Tensor) -> Tensor:
    return ((exponent + 1023) << 52).view(torch.float64)


def exp2(exponent: Tensor) -> Tensor:
    exponent = exponent.clamp(min=EXP2_FLOOR)
    whole = exponent.floor()
    fraction = exponent - whole
    power = torch.zeros_like(fraction)
    for coefficient in EXP2_TERMS:
        power = (power + coefficient) * fraction
    return (power + 1) * ((whole.int() + 127) << 23).view(torch.float32)


def ordered_sum(values: Tensor, dim: int = -1) -> Tensor:
    """Add up an axis in pairs, in an order that depends only on its length."""
    while (size := values.shape[dim]) > 1:
        half = size // 2
        folded = values.narrow(dim, 0, half) + values.narrow(dim, half, half)
        if size % 2:
            folded.narrow(dim, 0, 1).add_(values.narrow(dim, size - 1, 1))
        values = folded
    return values.squeeze(dim)


def fixed_sums(values: Tensor) -> Tensor:
    """Sum `values [..., N]` in [0, 2**31) as int64 `[2, ...]`: their whole parts, and their fractions times 2**31."""
    return torch.stack([values.long().sum(-1), (values.frac() * 2**31).long().sum(-1)])
