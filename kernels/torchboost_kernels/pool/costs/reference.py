import torch
from torch import Tensor

from ...arithmetic.reference import ordered_sum
from ...stumps.histogram.reference import histogram


def cost_sums(rows: Tensor, weights: Tensor, labels: Tensor, costs: Tensor) -> Tensor:
    """Return each row's cost `[B, h]`: its confusion matrix under `weights [B, N]`, times `costs [B, k, k]`.

    `rows` is uint8 `[1, h, N]` if the problems share them, and otherwise `[B, h, N]`.
    """
    classes = costs.shape[-1]
    sums = []
    for own_rows, own_weights, own_costs in zip(rows, weights.chunk(len(rows)), costs.chunk(len(rows))):
        confusion = histogram(own_rows, own_weights, labels, (classes, classes))
        paid = confusion * own_costs.permute(2, 1, 0)[:, None]  # [true, h, predicted, B]
        sums.append(ordered_sum(ordered_sum(paid, 0), 1).T)
    return torch.cat(sums)
