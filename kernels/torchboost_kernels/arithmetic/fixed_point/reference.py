import torch
from torch import Tensor

from ... import MAX_WEIGHT
from ..reference import fixed_sums


def peak(values: Tensor) -> Tensor:
    """Return the largest magnitude in each row of float32 `values [B, N]`."""
    return torch.maximum(values.amax(1).abs(), values.amin(1).abs())


def quantize(values: Tensor, labels: Tensor, peak: Tensor) -> tuple[Tensor, Tensor]:
    """Round float32 `values [B, N]` to int32 weights, scaled so that the positive `peak [B]` is MAX_WEIGHT.

    Also return the sums `[B, 2]` of their magnitudes on label 0, and on the other labels.
    """
    weights = (values * (torch.full_like(peak, MAX_WEIGHT) / peak)[:, None]).round().int()
    return weights, by_side(weights.abs(), labels > 0)


def row_losses(
    predictions: Tensor, labels: Tensor, costs: Tensor, weights: Tensor, problems: Tensor
) -> Tensor:
    """Return the loss of each row of uint8 `predictions [R, N]`, under the costs and weights of `problems [R]`.

    Every product of a cost and a weight must be below 2**31. The result is int64 `[2, R]`: the sums of the
    products' whole parts, and of their fractions times 2**31.
    """
    paid = (
        costs.flatten(1)[problems].gather(1, predictions.long() * costs.shape[-1] + labels)
        * weights[problems]
    )
    return fixed_sums(paid)


def by_side(sizes: Tensor, side: Tensor) -> Tensor:
    """Return the int64 `[B, 2]` sums off and on the points of the mask `side`."""
    return torch.stack([(sizes * ~side).sum(1), (sizes * side).sum(1)], 1)
