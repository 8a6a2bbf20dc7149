import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..threads import jit, spread

_ROWS = 512


@jit
def _bin(features: ndarray, edges: ndarray, bins: ndarray, start: int, stop: int) -> None:
    values = np.empty(_ROWS)
    below = np.empty(_ROWS, np.uint32)
    for first in range(start, stop, _ROWS):
        size = min(_ROWS, stop - first)
        for column in range(len(edges)):
            own = edges[column]
            out = bins[column, first:]
            for i in range(size):
                values[i] = features[first + i, column]
                below[i] = 0
            # One step of the binary search for all rows at a time: no branch, and no chain of loads.
            for step in (128, 64, 32, 16, 8, 4, 2, 1):
                if own[step - 1] < np.inf:
                    for i in range(size):
                        below[i] += step * (own[np.uint32(below[i] + step - 1)] < values[i])
            for i in range(size):
                out[i] = 0 if np.isnan(values[i]) else below[i] + 1


def bin_features(features: Tensor, edges: Tensor) -> Tensor:
    points, columns = features.shape
    bins = np.empty((columns, points), np.uint8)
    spread(_bin, points, 16 * bins.size, features.numpy(), edges.numpy(), bins)
    return torch.from_numpy(bins)
