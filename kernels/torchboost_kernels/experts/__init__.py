"""One round of exponential weights over experts, in float64."""

from ..dispatch import kernel
from . import reference

suffer = kernel(reference.suffer, "numba")
