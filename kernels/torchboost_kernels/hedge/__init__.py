"""One round of batched AdaHedge over points: `weigh`, then `charge`, then `adapt`."""

from ..dispatch import kernel
from . import reference

weigh = kernel(reference.weigh, "numba", "triton")
charge = kernel(reference.charge, "numba", "triton")
adapt = kernel(reference.adapt, "numba", "triton")
