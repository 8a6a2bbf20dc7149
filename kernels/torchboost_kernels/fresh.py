"""Allocation of large tensors. On the CPU it uses NumPy, which asks Linux for huge pages where torch does not.

Touching a large tensor's small pages for the first time takes longer than several passes over it.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor


def zeros(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    if device.type != "cpu":
        return torch.zeros(shape, dtype=dtype, device=device)
    return torch.from_numpy(np.zeros(shape, str(dtype).removeprefix("torch.")))


def aligned(make: Callable[..., ndarray], shape: tuple[int, ...]) -> ndarray:
    """Return an int64 array from `np.zeros` or `np.empty` that starts on a cache line."""
    size = math.prod(shape)
    raw = make(size + 8, np.int64)
    start = -raw.ctypes.data % 64 // 8
    return raw[start : start + size].reshape(shape)
