"""Tells when a tensor is more than its values, because torch is differentiating, batching or compiling with it."""

import torch
from torch import Tensor
from torch.autograd import forward_ad


def is_traced(*values: object) -> bool:
    """Under `torch.compile`, a transform of `torch.func`, or forward mode. Its values may then be out of reach."""
    if torch.compiler.is_compiling():
        return True
    return any(isinstance(value, Tensor) and _is_wrapped(value) for value in values)


def is_tracked(*values: object) -> bool:
    """By plain autograd."""
    return torch.is_grad_enabled() and any(
        isinstance(value, Tensor) and value.requires_grad for value in values
    )


def is_transformed(tensor: Tensor) -> bool:
    """By `vmap` or another transform of `torch.func`, so that its memory cannot be read."""
    derived = tensor.detach()  # `grad` and `jvp` wrap whatever is computed inside them, even from a constant
    return torch.func.debug_unwrap(derived, recurse=False) is not derived


def _is_wrapped(tensor: Tensor) -> bool:
    return is_transformed(tensor) or forward_ad.unpack_dual(tensor).tangent is not None
