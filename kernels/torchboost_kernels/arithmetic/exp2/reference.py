import torch
from torch import Tensor

from . import COEFFICIENTS, FLOOR


def exp2(exponent: Tensor) -> Tensor:
    exponent = exponent.clamp(min=FLOOR)
    whole = exponent.floor()
    fraction = exponent - whole
    power = torch.zeros_like(fraction)
    for coefficient in COEFFICIENTS:
        power = (power + coefficient) * fraction
    return (power + 1) * ((whole.int() + 127) << 23).view(torch.float32)
