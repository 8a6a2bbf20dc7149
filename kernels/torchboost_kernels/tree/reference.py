"""A split is three int32: feature, threshold, and whether missing values (bin 0) go right.

Other bins go right when they exceed the threshold. A tree of depth d is complete: its 2**d - 1 splits are
stored level by level, and a node that is not split has the threshold NO_SPLIT, which sends all left.
"""

import torch
from torch import Tensor

NO_SPLIT = 255


def goes_right(bins: Tensor, splits: Tensor) -> Tensor:
    return torch.where(bins == 0, splits[..., 2] > 0, bins > splits[..., 1])


def forest_sums(bins: Tensor, splits: Tensor, leaves: Tensor) -> Tensor:
    """The float64 `[B, N, K]` sums, in order, of `leaves [B, T, 2**d, K]` under `splits [B, T, 2**d - 1, 3]`."""
    forests, trees, count, outputs = leaves.shape
    forest = torch.arange(forests, device=bins.device)[:, None]
    sums = leaves.new_zeros(forests, bins.shape[1], outputs)
    for tree in range(trees):
        node = forest.new_zeros(sums.shape[:2])
        for _ in range(count.bit_length() - 1):
            split = splits[forest, tree, node]
            node = 2 * node + 1 + goes_right(bins.gather(0, split[..., 0].long()), split)
        sums += leaves[forest, tree, node - (count - 1)]
    return sums
