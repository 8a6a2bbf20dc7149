import torch
from torch import Tensor

from ... import MAX_WEIGHT
from ...gpu.source import Source, tiles

_SPAN = 4096
SOURCE = Source(__file__, SPAN=_SPAN, MAX_WEIGHT=MAX_WEIGHT)


def peak(values: Tensor) -> Tensor:
    problems, points = values.shape
    peaks = values.new_zeros(problems, dtype=torch.int32)
    SOURCE.launch("peak", problems * tiles(points, _SPAN), values.view(torch.int32), peaks, points)
    return peaks.view(torch.float32)


def quantize(values: Tensor, labels: Tensor, peak: Tensor) -> tuple[Tensor, Tensor]:
    problems, points = values.shape
    weights = torch.empty_like(values, dtype=torch.int32)
    mass = values.new_zeros((problems, 2), dtype=torch.int64)
    SOURCE.launch("quantize", problems * tiles(points, _SPAN), values, labels, peak, weights, mass, points)
    return weights, mass


def row_losses(
    predictions: Tensor, labels: Tensor, costs: Tensor, weights: Tensor, problems: Tensor
) -> Tensor:
    rows, points = predictions.shape
    sums = problems.new_zeros((2, rows))
    tensors = predictions, labels, costs, weights, problems.contiguous(), sums
    SOURCE.launch("row_losses", rows * tiles(points, _SPAN), *tensors, rows, points, costs.shape[1])
    return sums
