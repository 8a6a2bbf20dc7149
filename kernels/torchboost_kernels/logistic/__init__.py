"""Gradients of the logistic loss, in fixed point."""

from ..dispatch import kernel
from . import reference
from .reference import ONE, channels

gradients = kernel(reference.gradients, "numba")

__all__ = ["ONE", "channels", "gradients"]
