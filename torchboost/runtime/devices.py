"""Choosing the device, and moving tensors to and from it."""

from typing import TypeVar

import torch
from torch import Tensor

from torchboost_kernels import nested

Value = TypeVar("Value")  # a tensor, or tuples of them


def device_of(setting: str | torch.device, data: object = None) -> torch.device:
    """Return the device for a setting. With "auto" it is the GPU of `data`, or else any GPU, or else the CPU."""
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


def to_host(value: Value) -> Value:
    """Copy tensors of one device to the CPU. They travel together, so the host waits only once."""
    tensors = list(nested.tensors(value))
    if tensors[0].is_cpu:
        return value
    parts = [tensor.contiguous().view(-1).view(torch.uint8) for tensor in tensors]
    landed = iter(torch.cat(parts).cpu().split([len(part) for part in parts]))
    return nested.mapped(lambda tensor: next(landed).clone().view(tensor.dtype).view(tensor.shape), value)


def to_device(value: Value, device: torch.device) -> Value:
    """Copy tensors of the CPU to `device`. The host does not wait for the work that is queued there."""
    return nested.mapped(lambda tensor: tensor.to(device, non_blocking=True), value)
