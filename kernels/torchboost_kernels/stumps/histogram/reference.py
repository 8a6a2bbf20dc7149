import torch
from torch import Tensor


def histogram(bins: Tensor, values: Tensor, groups: Tensor | None, shape: tuple[int, int]) -> Tensor:
    """Sum int32 `values [B, N]`, of at most MAX_WEIGHT, by group, feature and bin, into int64 `[G, D, width, B]`.

    `bins` is uint8 `[D, N]`, and `shape` is `(G, width)`. `groups` is the uint8 `[N]` class of each point, or
    None for a single group.
    """
    count, width = shape
    sums = values.new_zeros((len(bins), count * width, len(values)), dtype=torch.int64)
    start = 0 if groups is None else groups.long() * width
    columns = values.T.long()
    for column, cells in zip(bins, sums):
        cells.index_add_(0, start + column.long(), columns)
    return sums.view(len(bins), count, width, -1).transpose(0, 1).contiguous()
