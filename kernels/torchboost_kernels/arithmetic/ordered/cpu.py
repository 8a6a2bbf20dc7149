import numpy as np
from numpy import ndarray

from ...threads import inline


@inline
def ordered_sum(values: ndarray) -> float:
    """It overwrites `values`."""
    size = len(values)
    while size > 1:
        half = size // 2
        for i in range(half):
            values[i] += values[np.uint64(half + i)]
        if size % 2:
            values[0] += values[size - 1]
        size = half
    return values[0]
