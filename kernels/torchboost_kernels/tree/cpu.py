import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..threads import inline, jit, spread
from .reference import NO_SPLIT, TIE

_FEW_NODES = 8  # up to this many, a vectorised pass for each node beats looking up each point's split
_ROWS = 2048  # a forest is applied to this many points at a time, whose bins stay in L2


@inline
def _merit(left: ndarray, total: ndarray, outputs: int, penalty: float) -> float:
    on_left = on_right = 0.0
    for output in range(outputs):
        gradient = left[output]
        curvature = left[outputs + output]
        on_left += float(gradient) ** 2 / (curvature + penalty)
        on_right += float(total[output] - gradient) ** 2 / (total[outputs + output] - curvature + penalty)
    return on_left + on_right


@jit
def _best_splits(
    histogram: ndarray,
    features: ndarray,
    outputs: int,
    penalty: float,
    least: int,
    splits: ndarray,
    lefts: ndarray,
    start: int,
    stop: int,
) -> None:
    _, _, width, channels = histogram.shape
    size = 2 * outputs
    sides = np.empty((2, channels), np.int64)
    total = np.empty(channels, np.int64)
    for node in range(start, stop):
        total[:] = 0
        for cell in range(width):
            for channel in range(channels):
                total[channel] += histogram[node, 0, cell, channel]
        for channel in range(channels):
            lefts[node, channel] = total[channel]
        splits[node, 0] = 0
        splits[node, 1] = NO_SPLIT
        splits[node, 2] = 0
        best = -1.0
        needed = _merit(total, total, outputs, penalty) * TIE
        for feature in range(len(features) if total[size] >= 2 * least else 0):
            sums = histogram[node, feature]
            missing = sums[0, size] > 0
            for channel in range(channels):
                sides[0, channel] = 0
                sides[1, channel] = -sums[0, channel]
            for cell in range(width):
                if sums[cell, size] == 0:
                    continue
                for side in range(1 + missing):
                    left = sides[side]
                    for channel in range(size + 1):
                        left[channel] += sums[cell, channel]
                    if left[size] < least or total[size] - left[size] < least:
                        continue
                    merit = _merit(left, total, outputs, penalty)
                    if merit > best and merit >= needed:
                        best = merit
                        splits[node, 0] = features[feature]
                        splits[node, 1] = cell
                        splits[node, 2] = side if missing else 2 * left[size] < total[size]
                        for channel in range(size + 1):
                            lefts[node, channel] = left[channel]


def best_splits(
    histogram: Tensor, features: Tensor, outputs: int, penalty: float, least: int
) -> tuple[Tensor, Tensor]:
    nodes, _, _, channels = histogram.shape
    splits = np.empty((nodes, 3), np.int32)
    lefts = np.empty((nodes, channels), np.int64)
    arguments = histogram.numpy(), features.numpy(), outputs, penalty, least, splits, lefts
    spread(_best_splits, nodes, 3 * histogram.numel(), *arguments)
    return torch.from_numpy(splits), torch.from_numpy(lefts)


@jit
def _with_siblings(
    children: ndarray, parents: ndarray, index: ndarray, both: ndarray, start: int, stop: int
) -> None:
    for node in range(start, stop):
        child = children[node].ravel()
        parent = parents[index[node]].ravel()
        first = both[node].ravel()
        second = both[len(index) + node].ravel()
        for i in range(len(child)):
            first[i] = child[i]
            second[i] = parent[i] - child[i]


def with_siblings(children: Tensor, parents: Tensor, index: Tensor) -> Tensor:
    count, *shape = children.shape
    both = np.empty((2 * count, *shape), np.int64)
    spread(_with_siblings, count, both.size, children.numpy(), parents.numpy(), index.numpy(), both)
    return torch.from_numpy(both)


@inline
def _goes_right(bins: ndarray, splits: ndarray, node: int, row: int) -> bool:
    value = bins[np.uint64(splits[node, 0]), row]
    return (value > splits[node, 1]) | ((value == 0) & (splits[node, 2] > 0))


@jit
def _descend(
    bins: ndarray, nodes: ndarray, splits: ndarray, groups: ndarray, out: ndarray, start: int, stop: int
) -> None:
    if len(splits) > _FEW_NODES:
        for row in range(np.uint64(start), np.uint64(stop)):
            node = np.uint16(nodes[row])
            child = np.uint16(2 * node + _goes_right(bins, splits, node, row))
            nodes[row] = child
            out[row] = groups[child]
        return
    for first in range(start, stop, _ROWS):
        places = nodes[first : min(first + _ROWS, stop)]
        members = out[first:]
        for node in range(len(splits) - 1, -1, -1):  # downward, so that no point moves twice
            column = bins[splits[node, 0], first:]
            threshold = np.uint8(splits[node, 1])
            missing = splits[node, 2] > 0
            place = np.int16(node)
            left = groups[2 * node]
            right = groups[2 * node + 1]
            for i in range(len(places)):
                here = places[i] == place
                side = (column[i] > threshold) | ((column[i] == 0) & missing)
                members[i] = np.int16(np.int16(-here) & ((right if side else left) ^ members[i]) ^ members[i])
                places[i] = np.int16(places[i] + (np.int16(-here) & np.int16(place + side)))


def descend(bins: Tensor, nodes: Tensor, splits: Tensor, groups: Tensor) -> Tensor:
    out = np.empty(nodes.shape[0], np.int16)
    spread(_descend, len(out), 5 * len(out), bins.numpy(), nodes.numpy(), splits.numpy(), groups.numpy(), out)
    return torch.from_numpy(out)


@jit
def _forest_sums(
    bins: ndarray, splits: ndarray, leaves: ndarray, depth: int, sums: ndarray, start: int, stop: int
) -> None:
    forests, trees, count, outputs = leaves.shape
    nodes = np.empty(_ROWS, np.uint32)
    for first in range(start, stop, _ROWS):
        size = min(_ROWS, stop - first)
        for forest in range(forests):
            out = sums[forest, first : first + size]
            for tree in range(trees):
                own = splits[forest, tree]
                values = leaves[forest, tree]
                column = bins[own[0, 0], first:]
                threshold = own[0, 1]
                missing = own[0, 2] > 0
                for i in range(size):  # all points share the root, so this level vectorises
                    nodes[i] = 1 + (missing if column[i] == 0 else column[i] > threshold)
                for _ in range(depth - 1):
                    for i in range(size):
                        nodes[i] = 2 * nodes[i] + 1 + _goes_right(bins, own, nodes[i], np.uint64(first + i))
                for output in range(outputs):
                    for i in range(size):
                        out[i, output] += values[np.uint32(nodes[i] + 1 - count), output]


def forest_sums(bins: Tensor, splits: Tensor, leaves: Tensor) -> Tensor:
    forests, trees, count, outputs = leaves.shape
    points = bins.shape[1]
    depth = count.bit_length() - 1
    sums = np.zeros((forests, points, outputs))
    cycles = forests * trees * points * (4 * depth + outputs)
    spread(_forest_sums, points, cycles, bins.numpy(), splits.numpy(), leaves.numpy(), depth, sums)
    return torch.from_numpy(sums)
