import torch
from torch import Tensor

from ..gpu.source import THREADS, Source, tiles
from .reference import MOST_LOSS, ONE

SOURCE = Source(__file__, ONE=ONE, MOST_LOSS=MOST_LOSS)


def gradients(
    scores: Tensor, leaves: Tensor, nodes: Tensor, labels: Tensor, weights: Tensor, out: Tensor
) -> None:
    outputs, points = scores.shape
    tensors = scores, leaves, nodes, labels, weights, out
    SOURCE.launch("gradients", tiles(points, THREADS), *tensors, points, outputs, out.shape[1])


def log_losses(scores: Tensor, steps: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    turns, points, outputs = steps.shape
    sums = labels.new_zeros((2, turns), dtype=torch.int64)
    tensors = scores, steps, labels, weights, sums
    SOURCE.launch("log_losses", tiles(points, THREADS), *tensors, turns, points, outputs)
    return sums
