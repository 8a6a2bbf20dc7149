"""Sums over hypotheses of more than two labels, which are uint8 `rows [h, N]`.

The histogram kernel does the work: a hypothesis stands in for a feature, and its label for the bin.
"""

from torch import Tensor

from torchboost_kernels.stumps.histogram import histogram


def sums_by_label(rows: Tensor, values: Tensor) -> Tensor:
    """Return each row's sum `[B, h]` of int32 `values [B, k, N]` at the labels that it gives."""
    problems, classes, _ = values.shape
    sums = histogram(rows, values.flatten(0, 1), None, (1, classes))
    by_pair = sums.view(len(rows), classes, problems, classes)  # the row's label, and the value's
    return by_pair.diagonal(dim1=1, dim2=3).sum(2).T
