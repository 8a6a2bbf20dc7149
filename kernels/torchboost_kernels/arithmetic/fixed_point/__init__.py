"""Float weights to the kernels' integers, and float losses summed so that order cannot matter."""

from ...dispatch import kernel
from . import reference

peak = kernel(reference.peak, "numba", "cuda")
quantize = kernel(reference.quantize, "numba", "cuda")
row_losses = kernel(reference.row_losses, "numba", "cuda")
