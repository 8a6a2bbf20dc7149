import torch
from torch import Tensor

from ..exp2 import LOG2_E
from . import EXP, LIMIT, LN2_HIGH, LN2_LOW, LOG, ROOT_2


def exp(exponent: Tensor) -> Tensor:
    exponent = exponent.clamp(-LIMIT, LIMIT)
    whole = (exponent * LOG2_E).round()
    rest = exponent - whole * LN2_HIGH - whole * LN2_LOW
    power = torch.zeros_like(rest)
    for term in EXP:
        power = power * rest + term
    return power * _power_of_two(whole.long())


def log(value: Tensor) -> Tensor:
    """For positive values that are not near the ends of float64's range."""
    whole = ((value * ROOT_2).view(torch.int64) >> 52) - 1023
    near_one = value * _power_of_two(-whole)
    ratio = (near_one - 1) / (near_one + 1)
    series = torch.zeros_like(ratio)
    for term in LOG:
        series = series * (ratio * ratio) + term
    return whole.double() * LN2_HIGH + (whole.double() * LN2_LOW + series * ratio)


def _power_of_two(exponent: Tensor) -> Tensor:
    return ((exponent + 1023) << 52).view(torch.float64)
