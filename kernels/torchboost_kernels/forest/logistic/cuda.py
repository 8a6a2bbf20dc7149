import torch
from torch import Tensor

from ...gpu.source import THREADS, Source, tiles
from .reference import MAX_LOSS, MAX_STEP, ONE

SOURCE = Source(__file__, ONE=ONE, MAX_LOSS=MAX_LOSS, MAX_STEP=MAX_STEP)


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


def newton_steps(sums: Tensor, outputs: int, penalty: float, rate: float) -> Tensor:
    steps = sums.new_empty((*sums.shape[:-1], outputs), dtype=torch.float32)
    arguments = sums, steps, steps.numel(), outputs, sums.shape[-1], float(penalty), float(rate)
    SOURCE.launch("newton_steps", tiles(steps.numel(), THREADS), *arguments)
    return steps
