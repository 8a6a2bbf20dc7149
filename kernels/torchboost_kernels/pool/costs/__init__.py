"""The weighted costs of hypotheses with more than two labels."""

from ...dispatch import kernel
from . import reference

cost_sums = kernel(reference.cost_sums, "numba", "cuda")
