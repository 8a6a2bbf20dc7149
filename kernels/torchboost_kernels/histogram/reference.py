import torch
from torch import Tensor


def histogram(
    bins: Tensor, features: Tensor, values: Tensor, groups: Tensor | None, shape: tuple[int, int], small: bool
) -> Tensor:
    """Sum int32 `values [C, N]` by group, feature and bin, into int64 `[G, F, width, C]`.

    `bins` is uint8 `[D, N]`, of which the rows `features [F]` are used, and `shape` is `(G, width)`.
    `groups` is int16 `[N]`, where a negative entry leaves the point out, or None for a single group.
    `small` promises that no value exceeds MAX_WEIGHT in magnitude.

    The channels C are problems for stumps and pools, and gradient statistics for trees. The groups are
    classes for the former and nodes for the latter.
    """
    count, width = shape
    sums = values.new_zeros((len(features), (count + 1) * width, len(values)), dtype=torch.int64)
    start = 0 if groups is None else torch.where(groups < 0, count, groups).long() * width
    columns = values.T.long()
    for position in range(len(features)):
        cells = start + bins.index_select(0, features[position : position + 1])[0].long()
        sums[position].index_add_(0, cells, columns)
    return sums.view(len(features), count + 1, width, -1)[:, :count].transpose(0, 1).contiguous()
