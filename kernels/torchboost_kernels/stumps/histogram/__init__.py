"""Exact histograms of integer weights over binned features."""

from ...dispatch import kernel
from . import reference

histogram = kernel(reference.histogram, "numba", "cuda")
