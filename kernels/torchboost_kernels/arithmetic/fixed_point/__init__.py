"""Rounding of float weights to the kernels' integers, and sums of float losses in fixed point."""

from ...dispatch import kernel
from . import reference

peak = kernel(reference.peak, "numba", "cuda")
quantize = kernel(reference.quantize, "numba", "cuda")
row_losses = kernel(reference.row_losses, "numba", "cuda")
