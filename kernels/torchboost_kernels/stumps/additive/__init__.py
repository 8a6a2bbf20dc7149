"""A sum of one function of each binned feature, and its transpose."""

from ...dispatch import kernel
from . import reference

look_up = kernel(reference.look_up, "numba")
bin_totals = kernel(reference.bin_totals, "numba")
