"""Growing trees a level at a time, and adding up their leaves."""

from ..dispatch import kernel
from . import reference
from .reference import NO_SPLIT

best_splits = kernel(reference.best_splits, triton=False)
with_siblings = kernel(reference.with_siblings, triton=False)
descend = kernel(reference.descend, triton=False)
forest_sums = kernel(reference.forest_sums)

__all__ = ["NO_SPLIT", "best_splits", "descend", "forest_sums", "with_siblings"]
