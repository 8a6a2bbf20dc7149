"""The minimum of a small convex quadratic over non-negative variables."""

from ..dispatch import kernel
from . import reference

nonnegative_minimum = kernel(reference.nonnegative_minimum, "numba")
