import torch
from torch import Tensor

from ...gpu.source import Source, tiles

_SPAN = 8192
SOURCE = Source(__file__, SPAN=_SPAN)


def pick(bits: Tensor, sums: Tensor, count: int, points: int) -> tuple[Tensor, Tensor, Tensor]:
    pools, blocks, columns, _ = bits.shape
    problems = len(sums)
    least = sums.new_empty(problems, dtype=torch.float64)
    index = sums.new_empty(problems)
    labels = bits.new_empty((problems, points))
    arguments = bits, sums, least, index, labels, pools, blocks, columns, count, points
    SOURCE.launch("pick", problems * tiles(points, _SPAN), *arguments)
    return least, index, labels


def copy_bits(bits: Tensor, held: range, ids: Tensor, target: Tensor, target_rows: Tensor) -> None:
    columns = bits.shape[1]
    arguments = bits, ids, target, target_rows, held.start, held.stop, columns
    SOURCE.launch("copy_bits", len(ids) * tiles(columns, _SPAN), *arguments)


def copy_labels(segment: Tensor, held: range, ids: Tensor, labels: Tensor) -> None:
    points = labels.shape[1]
    columns = segment.shape[1] if segment.ndim == 3 else 0
    arguments = segment, ids.contiguous(), labels, held.start, held.stop, columns, points
    SOURCE.launch("copy_labels", len(ids) * tiles(points, _SPAN), *arguments)
