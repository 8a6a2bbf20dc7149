"""Prediction with complete trees on binned features.

A split is three int32: feature, threshold, and whether missing values (bin 0) go right.

Other bins go right when they exceed the threshold. A tree of depth d is complete: its 2**d - 1 splits are
stored level by level, and a node that is not split has the threshold NO_SPLIT, which sends all left.
"""

import torch
from torch import Tensor

from ..binning.reference import bin_features

NO_SPLIT = 255


def goes_right(bins: Tensor, splits: Tensor) -> Tensor:
    return torch.where(bins == 0, splits[..., 2] > 0, bins > splits[..., 1])


def forest_sums(bins: Tensor, splits: Tensor, leaves: Tensor) -> Tensor:
    """Return the float64 `[B, N, K]` sums, in order, of `leaves [B, T, 2**d, K]` under `splits [B, T, 2**d - 1, 3]`."""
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


def tree_labels(bins: Tensor, splits: Tensor, labels: Tensor) -> Tensor:
    """Return the uint8 `[T, N]` entry of `labels [T, 2**d]` at the leaf that each point reaches in each tree."""
    found = labels.new_empty(len(labels), bins.shape[1])
    for tree, (own_splits, own_labels) in enumerate(zip(splits, labels)):
        found[tree] = forest_sums(
            bins, own_splits[None, None], own_labels[None, None, :, None].double()
        ).flatten()
    return found


def row_sums(features: Tensor, edges: Tensor, splits: Tensor, leaves: Tensor, shapes: Tensor) -> Tensor:
    """Bin a few rows of float64 `features [n, D]`, and return the sums `[n, K]` of some forests, added in turn.

    The forests' `splits [S, 3]` and float64 `leaves [L, K]` lie end to end. `shapes [F, 2]` has each one's number
    of trees, and their depth.
    """
    bins = bin_features(features, edges)
    sums = leaves.new_zeros(len(features), leaves.shape[1])
    for trees, depth in shapes.tolist():
        own_splits, splits = splits.tensor_split([trees * (2**depth - 1)])
        own_leaves, leaves = leaves.tensor_split([trees * 2**depth])
        shape = 1, trees, 2**depth, leaves.shape[1]
        sums += forest_sums(bins, own_splits.view(1, trees, 2**depth - 1, 3), own_leaves.view(shape))[0]
    return sums
