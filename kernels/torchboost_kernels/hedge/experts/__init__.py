"""Rounds of exponential weights over experts, in float64."""

from ...dispatch import kernel
from . import reference
from .reference import Learners

suffer = kernel(reference.suffer, "numba")

__all__ = ["Learners", "suffer"]
