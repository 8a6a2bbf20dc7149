import torch
from torch import Tensor

from ...gpu.source import Source, tiles

_SPAN = 4096
SOURCE = Source(__file__, SPAN=_SPAN)


def best_stump(histogram: Tensor, cuts: Tensor, costs: Tensor) -> tuple[Tensor, Tensor]:
    groups, features, width, problems = histogram.shape
    by_feature = costs.new_empty((problems, features))
    stumps = histogram.new_empty((problems, features))
    SOURCE.launch(
        "best_of_feature",
        problems * features,
        *(histogram, cuts, costs, torch.empty_like(histogram), by_feature, stumps),
        *(groups, features, width, problems, costs.shape[1], len(cuts)),
    )
    least = costs.new_empty(problems)
    index = histogram.new_empty(problems)
    SOURCE.launch("best_of_all", problems, by_feature, stumps, least, index, features)
    return least, index


def stump_labels(bins: Tensor, cuts: Tensor, index: Tensor, classes: int) -> Tensor:
    points = bins.shape[1]
    labels = bins.new_empty((len(index), points))
    blocks = len(index) * tiles(points, _SPAN)
    SOURCE.launch("stump_labels", blocks, bins, cuts, index.contiguous(), labels, points, classes)
    return labels
