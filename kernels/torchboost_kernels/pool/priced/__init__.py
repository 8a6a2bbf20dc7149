"""What hypotheses of more than two labels cost."""

from ...dispatch import kernel
from . import reference

priced_sums = kernel(reference.priced_sums, "numba", "cuda")
