import torch
from torch import Tensor

from ...gpu.source import WIDE_BLOCK, Source, tiles
from ..points.reference import COLUMNS, LEVEL, RATE
from .reference import SCALE

_SPAN = 2**15
_MAX_CELLS = 8192  # in shared memory
SOURCE = Source(__file__, SPAN=_SPAN, SCALE=SCALE, COLUMNS=COLUMNS, LEVEL=LEVEL, RATE=RATE)


def count_totals(totals: Tensor, labels: Tensor, room: int) -> Tensor:
    problems, points = totals.shape
    counts = totals.new_zeros((problems, 2, room), dtype=torch.int64)
    held = min(2 * room, _MAX_CELLS)
    arguments = totals, labels, counts, totals.itemsize, points, room, held
    SOURCE.launch("count_totals", problems * tiles(points, _SPAN), *arguments, shared_bytes=4 * held)
    return counts


def cap(losses: Tensor, counts: Tensor | None, given_up: Tensor, state: Tensor, worst: Tensor) -> None:
    problems, size = losses.shape
    arguments = losses, counts, given_up, state, worst, size
    SOURCE.launch("cap", problems, *arguments, threads=WIDE_BLOCK, shared_bytes=8 * 256)
