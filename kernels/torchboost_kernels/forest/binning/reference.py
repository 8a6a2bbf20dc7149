import torch
from torch import Tensor


def bin_features(features: Tensor, edges: Tensor) -> Tensor:
    """Return the uint8 `[D, N]` bins of float32 or float64 `features [N, D]`, which may be strided.

    NaN is bin 0. A number's bin is 1 plus the count of its column's `edges` below it. These are float64
    `[D, 255]`: at most 254 ascending values, and then infinity.
    """
    bins = features.new_empty(features.T.shape, dtype=torch.uint8)
    rows = max(1, 2**22 // features.shape[1])
    for chunk, out in zip(features.split(rows), bins.split(rows, 1)):
        columns = chunk.T.double().contiguous()
        out.copy_(torch.where(columns.isnan(), 0, 1 + torch.searchsorted(edges, columns)))
    return bins
