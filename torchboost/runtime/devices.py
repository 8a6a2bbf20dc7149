"""Choosing the device."""

import torch
from torch import Tensor


def device_of(setting: str | torch.device, data: object = None) -> torch.device:
    """With "auto", a tensor on a GPU stays there, and anything else goes to a GPU if there is one."""
    if setting == "auto":
        if isinstance(data, Tensor) and data.is_cuda:
            return data.device
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(setting)
    except (RuntimeError, TypeError):
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise ValueError(f"device is {setting!r}; expected 'auto', 'cpu', 'cuda' or 'cuda:N'")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"device is {setting!r}, but torch finds {torch.cuda.device_count()} CUDA device(s); use 'cpu' or 'auto'"
        )
    return device
