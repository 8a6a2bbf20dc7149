"""The best hypothesis of each group, kept up to date through a scan."""

from ...dispatch import kernel
from . import reference

merge_top_k = kernel(reference.merge_top_k, "numba", "cuda")
