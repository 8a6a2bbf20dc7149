"""Sums over hypotheses of more than two labels, which are uint8 `rows [h, N]`.

The histogram kernel does the work: a hypothesis stands in for a feature, and its label for the bin.
"""

import torch
from torch import Tensor

from torchboost_kernels.histogram import histogram

from ..runtime.sums import ordered_sum


def priced_sums(rows: Tensor, weights: Tensor, labels: Tensor, costs: Tensor) -> Tensor:
    """Each row's cost `[B, h]`: its confusion matrix under `weights [B, N]`, priced by `costs [B, k, k]`."""
    classes = costs.shape[-1]
    every_row = torch.arange(len(rows), device=rows.device)
    confusion = histogram(rows, every_row, weights, labels.short(), (classes, classes), True)
    paid = confusion * costs.permute(2, 1, 0)[:, None]  # [true, h, predicted, B]
    return ordered_sum(ordered_sum(paid, 0), 1).T


def sums_by_label(rows: Tensor, values: Tensor) -> Tensor:
    """Each row's sum `[B, h]` of int32 `values [B, k, N]` at the labels that it gives."""
    problems, classes, _ = values.shape
    every_row = torch.arange(len(rows), device=rows.device)
    sums = histogram(rows, every_row, values.flatten(0, 1), None, (1, classes), True)
    by_pair = sums.view(len(rows), classes, problems, classes)  # the row's label, and the value's
    return by_pair.diagonal(dim1=1, dim2=3).sum(2).T
