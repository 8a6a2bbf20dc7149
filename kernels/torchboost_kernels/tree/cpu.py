import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..threads import inline, jit, spread

_ROWS = 2048  # a forest is applied to this many points at a time, whose bins stay in L2


@inline
def _goes_right(bins: ndarray, splits: ndarray, node: int, row: int) -> bool:
    value = bins[np.uint64(splits[node, 0]), row]
    return (value > splits[node, 1]) | ((value == 0) & (splits[node, 2] > 0))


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
