"""Growing trees a level at a time, and adding up their leaves."""

from ..dispatch import kernel
from . import reference
from .reference import NO_SPLIT

best_splits = kernel(reference.best_splits, "numba")
with_siblings = kernel(reference.with_siblings, "numba")
descend = kernel(reference.descend, "numba")
forest_sums = kernel(reference.forest_sums, "numba", "triton")

__all__ = ["NO_SPLIT", "best_splits", "descend", "forest_sums", "with_siblings"]
