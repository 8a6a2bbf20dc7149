"""The matrix of a vote's labels, applied to the voters' weights and to values on the points."""

from ..dispatch import kernel
from . import reference

tally = kernel(reference.tally, "numba")
label_sums = kernel(reference.label_sums, "numba")
