from torch import Tensor

from ...gpu.source import Source
from .reference import Cuts

_BLOCK = 128  # threads
SOURCE = Source(__file__, BLOCK=_BLOCK)


def best_rules(sums: Tensor, features: Tensor, cuts: Cuts, classes: int) -> tuple[Tensor, Tensor]:
    lists, size = features.shape
    problems = sums.shape[2] // (classes - 1)
    running = _running(sums, size, cuts.width)
    least = sums.new_empty((lists, problems))
    index = sums.new_empty((lists, problems))
    arguments = running, features, cuts.splits, cuts.starts, least, index, problems, size, cuts.width, classes
    SOURCE.launch("best_rules", lists * problems, *arguments, threads=_BLOCK)
    return least, index


def least_stumps(sums: Tensor, features: Tensor, cuts: Cuts, classes: int, table: Tensor) -> None:
    lists, size = features.shape
    SOURCE.launch(
        "least_stumps",
        lists * len(table) * size,
        *(_running(sums, size, cuts.width), features, cuts.splits, cuts.starts, table),
        *(len(table), size, cuts.width, classes, table.shape[-1]),
        threads=_BLOCK,
    )


def _running(sums: Tensor, size: int, width: int) -> Tensor:
    running = sums.mT.unflatten(2, [width] * size).cumsum(2).contiguous()
    for axis in range(3, 2 + size):
        running.cumsum_(axis)
    return running
