"""Float weights to the kernels' integers, and float losses summed so that order cannot matter."""

from ..dispatch import kernel
from . import reference

peak = kernel(reference.peak, triton=False)
quantize = kernel(reference.quantize, triton=False)
row_losses = kernel(reference.row_losses, triton=False)
