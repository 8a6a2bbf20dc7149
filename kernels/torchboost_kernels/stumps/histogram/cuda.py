from typing import NamedTuple

import torch
from torch import Tensor

from ... import gpu
from ...gpu.source import WIDE_BLOCK, Source, tiles

_STAGED = 4 * WIDE_BLOCK
_MIN_SPAN = 2 * _STAGED  # fewer points would not repay flushing a tile
_MAX_SPAN = 2**30  # a block counts its points in int32
SOURCE = Source(__file__, STAGED=_STAGED)


class _Tile(NamedTuple):
    """The part of the histogram that one block holds."""

    lanes: int
    features: int
    groups: int


def histogram(bins: Tensor, values: Tensor, groups: Tensor | None, shape: tuple[int, int]) -> Tensor:
    count, width = shape
    features, points = bins.shape
    problems = len(values)
    card = gpu.card_of(bins.device)
    tile = _largest_tile(card.shared_bytes // 4 - _STAGED - 32, problems, features, count, width)
    parts = tiles(features, tile.features) * tiles(count, tile.groups) * tiles(problems, tile.lanes)
    spans = max(1, 2 * card.processors // parts)  # a processor holds one block, so these make two whole waves
    span = min(max(_STAGED * tiles(points, _STAGED * spans), _MIN_SPAN), _MAX_SPAN)

    sums = values.new_zeros((count, features, width, problems), dtype=torch.int64)
    SOURCE.launch(
        "histogram",
        parts * tiles(points, span),
        *(bins, values, groups, sums),
        *(points, features, problems, count, width),
        *(tile.lanes.bit_length() - 1, tile.features, tile.groups, span),
        threads=WIDE_BLOCK,
        shared_bytes=4 * (_STAGED + tile.lanes + tile.features * tile.groups * width * tile.lanes),
    )
    return sums


def _largest_tile(cells: int, problems: int, features: int, count: int, width: int) -> _Tile:
    """Return the largest tile that fits in `cells`.

    Fewer lanes cost bank conflicts, but fewer groups cost whole passes over the points, so lanes are given up first.
    """
    lanes = min(32, 1 << (problems - 1).bit_length())
    while lanes > 1 and count * width * lanes > cells:
        lanes //= 2
    groups = min(count, cells // (width * lanes))
    most_features = cells // (groups * width * lanes)
    return _Tile(lanes, tiles(features, tiles(features, most_features)), groups)
