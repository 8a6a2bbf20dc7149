from torch import Tensor

from ... import gpu
from ...gpu.source import WIDE_BLOCK, Source, tiles

_POINTS_PER_CELL = 8  # in a block's span, at least, or flushing its tile would take longer than filling it
SOURCE = Source(__file__)


def joint_histograms(bins: Tensor, values: Tensor, features: Tensor, width: int) -> Tensor:
    lists, size = features.shape
    points, channels = values.shape
    cells = width**size
    card = gpu.card_of(bins.device)
    room = card.shared_bytes // 8
    lanes = max(1, min(32, channels, room // cells))
    held = tiles(cells, tiles(cells, room // lanes))
    parts = lists * tiles(channels, lanes) * tiles(cells, held)
    spans = max(1, min(2 * card.processors // parts, points // (_POINTS_PER_CELL * held)))

    sums = values.new_zeros((lists, cells, channels))
    SOURCE.launch(
        "joint_histograms",
        parts * spans,
        *(bins, values, features, sums),
        *(points, channels, lists, size, width, cells, lanes, held, tiles(points, spans)),
        threads=WIDE_BLOCK,
        shared_bytes=8 * held * lanes,
    )
    return sums
