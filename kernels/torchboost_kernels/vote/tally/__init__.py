"""The matrix of a vote's labels, applied to the voters' weights."""

from ...dispatch import kernel
from . import reference

tally = kernel(reference.tally, "numba")
