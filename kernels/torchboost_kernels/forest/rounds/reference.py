from typing import NamedTuple

import torch
from torch import Tensor

from ... import nested
from ..grow.reference import BinLayouts, SplitConstraints, TreeSettings, grow
from ..logistic.reference import gradients, newton_steps


class ForestBatch(NamedTuple):
    """B forests on the same N points. The last tree is added to the scores at the start of the next round."""

    labels: Tensor  # uint8 [B, N]
    weights: Tensor  # float32 [B, N]
    scores: Tensor  # float32 [K, B, N]
    statistics: Tensor  # int32 [B, N, C]: scratch space
    last_leaves: Tensor  # float32 [B, 2**depth, K]
    last_leaf_ids: Tensor  # int16 [B, N]


class Draws(NamedTuple):
    """The random features and thresholds of some rounds' trees."""

    features: Tensor  # int64 [rounds, B, F]
    thresholds: Tensor | None  # uint8 [rounds, B, 2**depth - 1, F], as in `SplitConstraints`


class NewTrees(NamedTuple):
    """Some rounds' trees. The first two axes are the member and the round, unless they are one member's."""

    splits: Tensor
    leaves: Tensor
    sums: Tensor


def forest_rounds(
    members: ForestBatch, table: BinLayouts, draws: Draws, rules: TreeSettings, rate: float
) -> NewTrees:
    """Play rounds that each find the gradients, grow a tree for each forest, and take a Newton step."""
    labels, weights, scores, statistics, last_leaves, last_leaf_ids = members
    new = []
    for round, features in enumerate(draws.features):
        for member in range(len(labels)):
            points = last_leaf_ids[member], labels[member], weights[member], statistics[member]
            gradients(scores[:, member], last_leaves[member], *points)
        limits = SplitConstraints(None, None if draws.thresholds is None else draws.thresholds[round])
        grown = grow(table, statistics, features, rules, limits, None)
        leaves = newton_steps(grown.sums, rules.outputs, rules.penalty, rate)
        last_leaves.copy_(leaves)
        last_leaf_ids.copy_(grown.places)
        new.append(NewTrees(grown.splits, leaves, grown.sums))
    return nested.joined(lambda parts: torch.stack(parts, 1), new)
