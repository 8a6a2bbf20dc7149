"""Tells when a tensor is more than its values, because torch is differentiating, batching or compiling with it."""

import torch
from torch import Tensor
from torch.autograd import forward_ad


def is_traced(*values: object) -> bool:
    """Return whether `torch.compile`, `torch.func` or forward mode is at work, so that values may be out of reach."""
    if torch.compiler.is_compiling():
        return True
    return any(isinstance(value, Tensor) and _is_wrapped(value) for value in values)


def is_tracked(*values: object) -> bool:
    """Return whether plain autograd tracks any of the values."""
    return torch.is_grad_enabled() and any(
        isinstance(value, Tensor) and value.requires_grad for value in values
    )


def is_transformed(tensor: Tensor) -> bool:
    """Return whether a transform of `torch.func`, such as `vmap`, wraps a tensor and hides its memory."""
    derived = tensor.detach()  # `grad` and `jvp` wrap whatever is computed inside them, even from a constant
    return torch.func.debug_unwrap(derived, recurse=False) is not derived


def _is_wrapped(tensor: Tensor) -> bool:
    return is_transformed(tensor) or forward_ad.unpack_dual(tensor).tangent is not None


def has_derivatives(*tensors: Tensor) -> bool:
    """Return whether autograd, a transform or the compiler follows any of these."""
    return is_traced(*tensors) or is_tracked(*tensors)
