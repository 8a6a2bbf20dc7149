"""Adding up the leaves that points reach in a forest."""

from ..dispatch import kernel
from . import reference
from .reference import NO_SPLIT

forest_sums = kernel(reference.forest_sums, "numba", "cuda")

__all__ = ["NO_SPLIT", "forest_sums"]
