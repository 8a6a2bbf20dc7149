"""A split is three int32: feature, threshold, and whether missing values (bin 0) go right.

Other bins go right when they exceed the threshold. A tree of depth d is complete: its 2**d - 1 splits are
stored level by level, and a node that is not split has the threshold NO_SPLIT, which sends all left.
"""

import torch
from torch import Tensor

NO_SPLIT = 255
TIE = 1 - 1e-12  # a split that gains nothing is still made, since the next level may: XOR


def goes_right(bins: Tensor, splits: Tensor) -> Tensor:
    return torch.where(bins == 0, splits[..., 2] > 0, bins > splits[..., 1])


def best_splits(
    histogram: Tensor, features: Tensor, outputs: int, penalty: float, least: int
) -> tuple[Tensor, Tensor]:
    """Each node's first split of greatest sum of G**2 / (H + penalty), and the sums on its left.

    `histogram` is `[nodes, F, width, C]`. Its channels are `outputs` gradients G, as many curvatures H,
    and a size, of which each side needs `least`. Where no value is missing, missing goes to the larger side.
    """

    def merit(sums: Tensor) -> Tensor:
        terms = sums[..., :outputs].double().square() / (sums[..., outputs : 2 * outputs].double() + penalty)
        return sum(terms.unbind(-1)[1:], terms[..., 0])  # in a fixed order

    nodes, _, width, _ = histogram.shape
    size = 2 * outputs
    node = torch.arange(nodes, device=histogram.device)
    below = histogram.cumsum(2)
    total = histogram[:, 0].sum(1)
    left = torch.stack([below, below - histogram[:, :, :1]], 3).flatten(1, 3)
    right = total[:, None] - left
    allowed = (left[..., size] >= least) & (right[..., size] >= least)
    best, position = torch.where(allowed, merit(left) + merit(right), -1).max(1)
    made = best >= merit(total) * TIE
    feature = position // (2 * width)
    left = left[node, position]
    none_missing = histogram[node, feature, 0, size] == 0
    missing_right = torch.where(none_missing, 2 * left[:, size] < total[:, size], position % 2 > 0)
    threshold = torch.where(made, position // 2 % width, NO_SPLIT)
    splits = torch.stack([features[feature] * made, threshold, (missing_right & made).long()], 1)
    return splits.int(), torch.where(made[:, None], left, total)


def with_siblings(children: Tensor, parents: Tensor, index: Tensor) -> Tensor:
    """The histograms of some children, followed by those of their siblings; `index` names their parents."""
    return torch.cat([children, parents[index] - children])


def descend(bins: Tensor, nodes: Tensor, splits: Tensor, groups: Tensor) -> Tensor:
    """Move each point's int16 place in its level, `nodes [N]`, a level down; return `groups` of the places."""
    split = splits[nodes.long()]
    nodes.mul_(2).add_(goes_right(bins.gather(0, split[None, :, 0].long())[0], split))
    return groups[nodes.long()]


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
