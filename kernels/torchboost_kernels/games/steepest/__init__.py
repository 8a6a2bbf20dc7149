"""The simplex method for games that are large enough to repay a careful choice of each pivot."""

from ...dispatch import kernel
from . import reference

steepest_simplex = kernel(reference.steepest_simplex, "numba")
