import torch
from torch import Tensor

from ...gpu.source import Source, tiles

_ROWS = 128
SOURCE = Source(__file__, ROWS=_ROWS)


def bin_features(features: Tensor, edges: Tensor) -> Tensor:
    points, columns = features.shape
    bins = features.new_empty((columns, points), dtype=torch.uint8)
    by_column = features.T.is_contiguous()
    values = features.T if by_column else features.contiguous()
    blocks = tiles(columns, 32) * tiles(points, _ROWS)
    arguments = values, values.itemsize, int(by_column), edges, bins, points, columns
    SOURCE.launch("bin_features", blocks, *arguments, shared_bytes=8 * 32 * (_ROWS + 1))
    return bins
