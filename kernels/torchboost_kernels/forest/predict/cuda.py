from torch import Tensor

from ...gpu.source import THREADS, Source, tiles

_OUTPUTS = 4
SOURCE = Source(__file__, OUTPUTS=_OUTPUTS)


def forest_sums(bins: Tensor, splits: Tensor, leaves: Tensor) -> Tensor:
    forests, trees, count, outputs = leaves.shape
    points = bins.shape[1]
    sums = leaves.new_empty((forests, points, outputs))
    SOURCE.launch(
        "forest_sums",
        forests * tiles(points, THREADS) * tiles(outputs, _OUTPUTS),
        *(bins, splits.contiguous(), leaves.contiguous(), sums),
        *(points, trees, count, outputs),
    )
    return sums


def tree_labels(bins: Tensor, splits: Tensor, labels: Tensor) -> Tensor:
    trees, count = labels.shape
    points = bins.shape[1]
    found = labels.new_empty((trees, points))
    SOURCE.launch("tree_labels", trees * tiles(points, THREADS), bins, splits, labels, found, points, count)
    return found
