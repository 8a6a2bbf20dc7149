"""Whole rounds of Hedge against stumps in one call, for tables so small that Python would take longer."""

from ...dispatch import kernel
from . import reference

stump_rounds = kernel(reference.stump_rounds, "numba")
