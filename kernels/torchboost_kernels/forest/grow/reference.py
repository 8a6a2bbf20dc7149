"""Growth of a batch of trees from each point's statistics.

The statistics are int32: `outputs` gradients G, as many curvatures H, a size, and then padding. A point of size 0 has
no gradient and no curvature. `forest.predict.reference` describes splits and complete trees.

A point of size 0 has no gradient and no curvature. `forest.predict.reference` describes splits and complete trees.
"""

from collections.abc import Callable
from operator import itemgetter
from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor

from ... import fresh, nested
from ..predict.reference import NO_SPLIT, goes_right

TIE = 1 - 1e-12  # a split that gains nothing is still made, since the next level may: XOR
_CELLS = 2**19  # of the histograms that are searched at a time

AddUp: TypeAlias = Callable[[Tensor], Tensor] | None
"""Adds a tensor over the ranks that hold the other points, if there are any.

Every path calls it once a level, with the int64 histograms `[parents, B, F, width, C]` of each parent's child
of smaller size (the left, if they tie), or of the roots. So the ranks need not take the same path.
"""


class BinLayouts(NamedTuple):
    bins: Tensor  # uint8 [D, N]
    by_row: Tensor  # its transpose, with rows padded to whole 8-byte words, so that a point is one cache line
    width: int  # the most bins of any feature

    @classmethod
    def of(cls, bins: Tensor, width: int) -> "BinLayouts":
        features, points = bins.shape
        by_row = fresh.zeros((points, -(-features // 8) * 8), torch.uint8, bins.device)
        step = max(1, 2**18 // features)  # a part that stays in the cache is transposed far sooner
        for rows, columns in zip(by_row.split(step), bins.split(step, 1)):
            rows[:, :features] = columns.T
        return cls(bins, by_row, width)


class TreeSettings(NamedTuple):
    """The settings of a tree.

    A split has the greatest sum of G**2 / (H + penalty) among those that leave each side a size of `least`.
    """

    depth: int
    outputs: int
    penalty: float
    least: int


class SplitConstraints(NamedTuple):
    """Constraints on the splits that a tree may make.

    Attributes:
        signs: int8 `[D]`, for one output. With 1, a split on that feature may not leave the larger step
            G / (H + penalty) on its left, and with -1 not on its right. The threshold 0 is exempt.
        thresholds: uint8 `[B, 2**depth - 1, F]`, the only one that each node may try on each feature.
    """

    signs: Tensor | None = None
    thresholds: Tensor | None = None


class GrownTrees(NamedTuple):
    splits: Tensor  # int32 [B, 2**depth - 1, 3]
    sums: Tensor  # int64 [B, 2**depth, C]: of the statistics in each leaf, on all ranks
    rows: Tensor  # int64 [B, 2**depth]: how many of this rank's points each leaf holds
    places: Tensor  # int16 [B, N]: each point's leaf


def channels(outputs: int) -> int:
    """Return how many statistics a point has, with the zeros that pad them to whole vectors."""
    return (2 * outputs + 4) // 4 * 4


def grow(
    table: BinLayouts,
    statistics: Tensor,
    features: Tensor,
    rules: TreeSettings,
    limits: SplitConstraints,
    add_up: AddUp,
) -> GrownTrees:
    """Grow a tree for each of `statistics [B, N, C]`, which may test only its own ascending `features [B, F]`.

    Of equal splits it takes the first. Where no value is missing, missing ones go to the larger side.
    """
    trees, points, _ = statistics.shape
    tree = torch.arange(trees, device=statistics.device)[:, None]
    places = tree.new_zeros(trees, points)
    histograms = _histograms(table, statistics, features, places, 1, add_up)  # [nodes, B, F, width, C]
    levels = []
    for level in range(rules.depth):
        splits, children = _split_level(histograms, features, limits, level, rules)
        levels.append(splits)
        own = splits[tree, places]
        places = 2 * places + goes_right(table.bins.gather(0, own[..., 0].long()), own)
        if level + 1 < rules.depth:
            right_is_smaller = children[:, :, 1, 2 * rules.outputs] < children[:, :, 0, 2 * rules.outputs]
            in_smaller = right_is_smaller[tree, places // 2] == places % 2
            parents = torch.where(in_smaller, places // 2, 2**level)
            smaller = _histograms(table, statistics, features, parents, 2**level, add_up)
            larger = histograms.sub_(smaller)
            swapped = right_is_smaller.T[..., None, None, None]
            pairs = smaller.new_empty((len(smaller), 2, *smaller.shape[1:]))
            torch.where(swapped, larger, smaller, out=pairs[:, 0])
            torch.where(swapped, smaller, larger, out=pairs[:, 1])
            histograms = pairs.flatten(0, 1)
    rows = places.new_zeros(trees, 2**rules.depth).scatter_add_(1, places, torch.ones_like(places))
    return GrownTrees(torch.cat(levels, 1), children.flatten(1, 2), rows, places.short())


def _histograms(
    table: BinLayouts, statistics: Tensor, features: Tensor, groups: Tensor, count: int, add_up: AddUp
) -> Tensor:
    """Return the sums `[count, B, F, width, C]` of the points in each group. Those of group `count` are left out."""
    trees, chosen = features.shape
    values = statistics.flatten(0, 1).long()
    sums = values.new_zeros(count + 1, trees, chosen, table.width, values.shape[1])
    owners = groups * trees + torch.arange(trees, device=groups.device)[:, None]
    for position in range(chosen):
        cells = (owners * chosen + position) * table.width + table.bins[features[:, position]]
        sums.flatten(0, 3).index_add_(0, cells.flatten(), values)
    return add_up(sums[:count]) if add_up else sums[:count]


class _Choices(NamedTuple):
    """The features `[n, F]` that each of n nodes may test, with their signs and drawn thresholds."""

    features: Tensor
    signs: Tensor | None
    thresholds: Tensor | None


def _split_level(
    histograms: Tensor, features: Tensor, limits: SplitConstraints, level: int, rules: TreeSettings
) -> tuple[Tensor, Tensor]:
    """Return a level's splits `[B, nodes, 3]`, and the sums `[B, nodes, 2, C]` on their two sides."""
    repeated = features.repeat(2**level, 1)
    thresholds = limits.thresholds
    if thresholds is not None:
        thresholds = thresholds[:, 2**level - 1 : 2 ** (level + 1) - 1].transpose(0, 1).flatten(0, 1)
    choices = _Choices(repeated, None if limits.signs is None else limits.signs[repeated], thresholds)

    nodes, trees = histograms.shape[:2]
    step = max(1, _CELLS // histograms[0, 0].numel())
    chunks = [slice(start, start + step) for start in range(0, nodes * trees, step)]
    every = histograms.flatten(0, 1)
    splits, sides = zip(
        *(_best_splits(every[chunk], nested.mapped(itemgetter(chunk), choices), rules) for chunk in chunks)
    )
    return (
        torch.cat(splits).unflatten(0, (nodes, trees)).transpose(0, 1),
        torch.cat(sides).unflatten(0, (nodes, trees)).transpose(0, 1),
    )


def _best_splits(histograms: Tensor, choices: _Choices, rules: TreeSettings) -> tuple[Tensor, Tensor]:
    """Return the best splits `[n, 3]` of `histograms [n, F, width, C]`, and their sides' sums `[n, 2, C]`."""
    width = histograms.shape[2]
    size = 2 * rules.outputs
    node = torch.arange(len(histograms), device=histograms.device)
    below = histograms.cumsum(2)
    total = below[:, 0, -1]
    left = torch.stack([below, below - histograms[:, :, :1]], 3).flatten(1, 3)  # missing left, and right
    right = total[:, None] - left
    allowed = (left[..., size] >= rules.least) & (right[..., size] >= rules.least)
    thresholds = torch.arange(2 * width, device=histograms.device) // 2
    if choices.thresholds is not None:
        allowed &= (thresholds == choices.thresholds[..., None]).flatten(1)
    if choices.signs is not None:
        signs = (choices.signs[..., None] * (thresholds > 0)).flatten(1)
        # Each step is multiplied by both denominators.
        left_step = left[..., 0].double() * (right[..., 1].double() + rules.penalty)
        right_step = right[..., 0].double() * (left[..., 1].double() + rules.penalty)
        allowed &= signs * left_step <= signs * right_step
    best, position = torch.where(allowed, _gain(left, rules) + _gain(right, rules), -1).max(1)

    made = best >= _gain(total, rules) * TIE
    chosen = position // (2 * width)
    left = torch.where(made[:, None], left[node, position], total)
    none_missing = histograms[node, chosen, 0, size] == 0
    missing_right = torch.where(none_missing, 2 * left[:, size] < total[:, size], position % 2 > 0)
    threshold = torch.where(made, position // 2 % width, NO_SPLIT)
    splits = torch.stack([choices.features[node, chosen] * made, threshold, (missing_right & made).long()], 1)
    return splits.int(), torch.stack([left, total - left], 1)


def _gain(sums: Tensor, rules: TreeSettings) -> Tensor:
    gradients = sums[..., : rules.outputs].double()
    curvatures = sums[..., rules.outputs : 2 * rules.outputs].double()
    terms = gradients.square() / (curvatures + rules.penalty)
    return sum(terms.unbind(-1)[1:], terms[..., 0])  # in a fixed order
