"""Exact histograms over the bins of several features at once."""

from ...dispatch import kernel
from . import reference

joint_histograms = kernel(reference.joint_histograms, "numba", "cuda")
