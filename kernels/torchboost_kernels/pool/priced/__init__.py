"""The weighted costs of hypotheses with more than two labels."""

from ...dispatch import kernel
from . import reference

priced_sums = kernel(reference.priced_sums, "numba", "cuda")
