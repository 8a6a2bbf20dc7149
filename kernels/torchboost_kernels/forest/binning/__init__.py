"""Conversion of features to bins."""

from ...dispatch import kernel
from . import reference

bin_features = kernel(reference.bin_features, "numba", "cuda")
