import torch
from torch import Tensor

from ... import MAX_WEIGHT
from ..reference import fixed_sums


def peak(values: Tensor) -> Tensor:
    """The largest magnitude in each row of float32 `values [B, N]`."""
    return torch.maximum(values.amax(1).abs(), values.amin(1).abs())


def quantize(values: Tensor, labels: Tensor, peak: Tensor) -> tuple[Tensor, Tensor]:
    """Float32 `values` as int32 weights, in which the positive `peak [B]` is MAX_WEIGHT, and `by_side` of those."""
    weights = (values * (torch.full_like(peak, MAX_WEIGHT) / peak)[:, None]).round().int()
    return weights, by_side(weights.abs(), labels > 0)


def row_losses(
    predictions: Tensor, labels: Tensor, costs: Tensor, weights: Tensor, problems: Tensor
) -> Tensor:
    """Each row of uint8 `predictions [R, N]`, priced by the float64 costs and weights of `problems [R]`.

    Every product of a cost and a weight must be below 2**31. The result is int64 `[2, R]`: the sums of the
    products' whole parts, and of their fractions times 2**31.
    """
    paid = (
        costs.flatten(1)[problems].gather(1, predictions.long() * costs.shape[-1] + labels)
        * weights[problems]
    )
    return fixed_sums(paid)


def by_side(sizes: Tensor, side: Tensor) -> Tensor:
    """The int64 `[B, 2]` sums off and on the points of the mask `side`."""
    return torch.stack([(sizes * ~side).sum(1), (sizes * side).sum(1)], 1)
