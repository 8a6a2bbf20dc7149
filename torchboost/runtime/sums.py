"""Float sums that do not depend on the batch, the thread count or the device, as `Tensor.sum` does."""

import torch
from torch import Tensor

from .shards import Shards


def ordered_sum(values: Tensor, dim: int = -1) -> Tensor:
    """A pairwise sum, whose order is fixed by the length alone."""
    while (size := values.shape[dim]) > 1:
        half = size // 2
        folded = values.narrow(dim, 0, half) + values.narrow(dim, half, half)
        if size % 2:
            folded.narrow(dim, 0, 1).add_(values.narrow(dim, size - 1, 1))
        values = folded
    return values.squeeze(dim)


def power_above(peak: Tensor) -> Tensor:
    """The power of two in (peak, 2 * peak], or 1 for 0. Dividing by it is exact."""
    return torch.where(peak > 0, peak / torch.frexp(peak).mantissa, 1)


def exact_sum(values: Tensor, shards: Shards) -> Tensor:
    """The sum along the last axis and across shards, in 62-bit fixed point, so that order cannot matter."""
    peak = values.abs().amax(-1, keepdim=True) if values.numel() else values.sum(-1, keepdim=True)
    unit = power_above(shards.max(peak)) / 2**31
    scaled = values / unit
    high = scaled.long()
    sums = shards.sum(torch.stack([high.sum(-1), scaled.frac_().mul_(2**31).long().sum(-1)])).double()
    return (sums[0] + sums[1] / 2**31) * unit[..., 0]
