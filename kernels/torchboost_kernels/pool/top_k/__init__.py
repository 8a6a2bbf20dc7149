"""The best hypothesis of each group, kept up to date through a scan."""

from ...dispatch import kernel
from . import reference

merge_leaders = kernel(reference.merge_leaders, "numba", "cuda")
