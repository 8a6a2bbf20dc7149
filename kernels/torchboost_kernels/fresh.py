"""Large new tensors. On the CPU they come from NumPy, which asks Linux for huge pages where torch does not.

Touching a large tensor's small pages for the first time takes longer than several passes over it.
"""

import numpy as np
import torch
from torch import Tensor


def zeros(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    if device.type != "cpu":
        return torch.zeros(shape, dtype=dtype, device=device)
    return torch.from_numpy(np.zeros(shape, str(dtype).removeprefix("torch.")))
