"""One round of batched AdaHedge over points: `weigh`, then `charge`, then `adapt`."""

from ..dispatch import kernel
from . import reference

weigh = kernel(reference.weigh)
charge = kernel(reference.charge)
adapt = kernel(reference.adapt)
