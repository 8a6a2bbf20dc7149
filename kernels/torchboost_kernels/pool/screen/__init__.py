"""The hypotheses of a pool whose sums are near the least, found without adding up the others exactly."""

from ...dispatch import kernel
from . import reference
from .reference import MAX_CLASSES, Crowded

near_least_signed = kernel(reference.near_least_signed, "numba")
near_least_priced = kernel(reference.near_least_priced, "numba")

__all__ = ["MAX_CLASSES", "Crowded", "near_least_priced", "near_least_signed"]
