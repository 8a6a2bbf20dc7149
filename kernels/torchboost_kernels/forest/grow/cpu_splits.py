"""The search of one feature's histogram, and the choice among what the threads have found."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ...threads import apart, inline
from ..predict.reference import NO_SPLIT
from .reference import TIE, Rules


class Best(NamedTuple):
    """The best split that each share of the work has found for each node of a level."""

    merits: ndarray  # [shares, B, nodes], or -1
    splits: ndarray  # [shares, B, nodes, 3]
    lefts: ndarray  # [shares, B, nodes, C]: the sums on the left


class Scratch(NamedTuple):
    below: ndarray  # [C, 256]: the running sums over the bins that hold points
    merits: ndarray  # [2, 256]: with missing values on the left, and on the right
    on_right: ndarray  # [256]


@apart
def search(
    sums: ndarray,
    feature: int,
    sign: int,
    rules: Rules,
    scratch: Scratch,
    best: Best,
    share: int,
    tree: int,
    place: int,
) -> None:
    """Keep the best split in `sums [width, C]` if it beats the node's best so far."""
    size = 2 * rules.outputs
    sides = 2 if sums[0, size] else 1
    merit = best.merits[share, tree, place]
    count = _running_sums(sums, size, scratch)
    if not count or (rules.outputs == 1 and not _may_beat(merit, sums, sides, count, rules, scratch.below)):
        return
    for side in range(sides):
        _merits(sums, side, count, rules, scratch)
        if sign:
            _forbid(sign, sums, side, count, rules, scratch)

    found = -1
    for i in range(count):
        for side in range(sides):
            if scratch.merits[side, i] > merit:
                merit = scratch.merits[side, i]
                found = 2 * i + side
    if found < 0:
        return
    left = best.lefts[share, tree, place]
    for channel in range(size + 1):
        left[channel] = scratch.below[channel, found // 2] - found % 2 * sums[0, channel]
    best.merits[share, tree, place] = merit
    split = best.splits[share, tree, place]
    split[0] = feature
    split[1] = _bin_with_points(sums, size, found // 2)
    split[2] = found % 2 if sides == 2 else 2 * left[size] < scratch.below[size, count - 1]


@inline
def _running_sums(sums: ndarray, size: int, scratch: Scratch) -> np.int64:
    """Returns how many bins hold points. The channels go three at a time, so the last lot may overlap."""
    count = np.uint64(0)
    for lot in range(0, size + 1, 3):
        channel = np.uint64(min(lot, size - 2))
        below = scratch.below[channel:]
        first = second = third = 0
        count = np.uint64(0)
        for cell in range(len(sums)):
            first += sums[cell, channel]
            second += sums[cell, channel + np.uint64(1)]
            third += sums[cell, channel + np.uint64(2)]
            below[0, count] = first
            below[1, count] = second
            below[2, count] = third
            count += np.uint64(sums[cell, np.uint64(size)] != 0)
    return np.int64(count)


@inline
def _bin_with_points(sums: ndarray, size: int, rank: int) -> int:
    cell = -1
    while rank >= 0:
        cell += 1
        rank -= sums[cell, size] != 0
    return cell


@inline
def _may_beat(merit: float, sums: ndarray, sides: int, count: int, rules: Rules, below: ndarray) -> bool:
    """A quick test for one output, with no division, which most features fail. It errs only by saying yes."""
    all_gradient = below[0, count - 1]
    all_curvature = below[1, count - 1]
    bar = merit * (1 - 1e-9)
    passed = 0
    for side in range(sides):
        moved_gradient = side * sums[0, 0]
        moved_curvature = side * sums[0, 1]
        fewest = rules.least + side * sums[0, 2]
        most = below[2, count - 1] - rules.least + side * sums[0, 2]
        for i in range(count):
            gradient = below[0, i] - moved_gradient
            curvature = below[1, i] - moved_curvature
            left = curvature + rules.penalty
            right = all_curvature - curvature + rules.penalty
            crossed = float(gradient) ** 2 * right + float(all_gradient - gradient) ** 2 * left
            passed += (crossed > bar * left * right) & (below[2, i] >= fewest) & (below[2, i] <= most)
    return passed != 0


@inline
def _merits(sums: ndarray, side: int, count: int, rules: Rules, scratch: Scratch) -> None:
    """Each loop runs along the bins, so that the divisions are made in vectors."""
    on_left = scratch.merits[side]
    on_right = scratch.on_right
    for i in range(count):
        on_left[i] = 0
        on_right[i] = 0
    for output in range(rules.outputs):
        gradients = scratch.below[output]
        curvatures = scratch.below[rules.outputs + output]
        all_gradient = gradients[count - 1]
        all_curvature = curvatures[count - 1]
        moved_gradient = side * sums[0, output]
        moved_curvature = side * sums[0, rules.outputs + output]
        for i in range(count):
            gradient = gradients[i] - moved_gradient
            curvature = curvatures[i] - moved_curvature
            on_left[i] += term(gradient, curvature, rules)
            on_right[i] += term(all_gradient - gradient, all_curvature - curvature, rules)
    sizes = scratch.below[2 * rules.outputs]
    moved_size = side * sums[0, 2 * rules.outputs]
    fewest = rules.least + moved_size
    most = sizes[count - 1] - rules.least + moved_size
    for i in range(count):
        on_left[i] = on_left[i] + on_right[i] if (sizes[i] >= fewest) & (sizes[i] <= most) else -1.0


@inline
def _forbid(sign: int, sums: ndarray, side: int, count: int, rules: Rules, scratch: Scratch) -> None:
    """Strike out the splits that go against a feature's sign. One that only parts the missing values stays."""
    below = scratch.below
    for i in range(1 if sums[0, 2] else 0, count):
        gradient = below[0, i] - side * sums[0, 0]
        curvature = below[1, i] - side * sums[0, 1]
        if is_against(sign, gradient, curvature, below[0, count - 1], below[1, count - 1], rules):
            scratch.merits[side, i] = -1.0


@inline
def is_against(
    sign: int, gradient: int, curvature: int, all_gradient: int, all_curvature: int, rules: Rules
) -> bool:
    """For a split with this `gradient` and `curvature` on its left."""
    left_step = float(gradient) * (all_curvature - curvature + rules.penalty)  # times both denominators
    right_step = float(all_gradient - gradient) * (curvature + rules.penalty)
    return sign * left_step > sign * right_step


@inline
def term(gradient: int, curvature: int, rules: Rules) -> float:
    return float(gradient) * float(gradient) / (curvature + rules.penalty)


@inline
def choose(best: Best, rules: Rules, splits: ndarray, sums: ndarray) -> None:
    """Write a level's `splits`, and its children's `sums [B, nodes, C]`. Shares are in the order of the features."""
    shares, trees, nodes = best.merits.shape
    for tree in range(trees):
        for place in range(nodes):
            node = nodes + place
            total = sums[tree, node]
            needed = 0.0
            for output in range(rules.outputs):
                needed += term(total[output], total[rules.outputs + output], rules)
            winner = 0
            for share in range(shares):
                if best.merits[share, tree, place] > best.merits[winner, tree, place]:
                    winner = share
            made = best.merits[winner, tree, place] >= needed * TIE
            for field in range(3):
                splits[tree, node - 1, field] = best.splits[winner, tree, place, field] if made else 0
            if not made:
                splits[tree, node - 1, 1] = NO_SPLIT
            for channel in range(2 * rules.outputs + 1):
                left = best.lefts[winner, tree, place, channel] if made else total[channel]
                sums[tree, 2 * node, channel] = left
                sums[tree, 2 * node + 1, channel] = total[channel] - left
