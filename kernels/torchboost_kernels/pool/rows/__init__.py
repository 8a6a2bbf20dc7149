"""Taking hypotheses out of a pool's segments, without asking the host where they lie."""

from ...dispatch import kernel
from . import reference

pick = kernel(reference.pick, "numba", "cuda")
copy_bits = kernel(reference.copy_bits, "numba", "cuda")
copy_labels = kernel(reference.copy_labels, "numba", "cuda")
