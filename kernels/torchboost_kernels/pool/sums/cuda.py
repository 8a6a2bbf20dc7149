import torch
from torch import Tensor

from ... import gpu
from ...gpu.source import THREADS, Source, tiles
from .reference import BLOCK

_COLUMNS = 256  # that a block takes. Their 2,048 weights fit an int32
_SPAN = 4096
SOURCE = Source(__file__, COLUMNS=_COLUMNS, SPAN=_SPAN)


def pool_sums(bits: Tensor, weights: Tensor) -> Tensor:
    pools, blocks, columns, _ = bits.shape
    problems, points = weights.shape
    sums = weights.new_zeros((problems, blocks * BLOCK), dtype=torch.int64)
    # Enough parts to fill the card twice over, but no more, since each builds its own tables.
    parts = problems * tiles(columns, _COLUMNS)
    shares = min(tiles(12 * gpu.card_of(bits.device).processors, parts), tiles(blocks, THREADS // 32))
    SOURCE.launch(
        "pool_sums",
        parts * shares,
        *(bits, weights, sums),
        *(pools, blocks, columns, problems, points, shares),
        shared_bytes=4 * 32 * _COLUMNS,
    )
    return sums


def unpack(bits: Tensor, index: Tensor, points: int) -> Tensor:
    pools, blocks, columns, _ = bits.shape
    labels = bits.new_empty((len(index), points))
    arguments = bits, index.contiguous(), labels, pools, blocks, columns, points
    SOURCE.launch("unpack", len(index) * tiles(points, _SPAN), *arguments)
    return labels
