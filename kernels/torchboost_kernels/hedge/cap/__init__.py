"""The projection of Hedge's weights onto the capped simplex, for games with slack."""

from ...dispatch import kernel
from . import reference

cap = kernel(reference.cap, "numba", "cuda")
count_totals = kernel(reference.count_totals, "numba", "cuda")
