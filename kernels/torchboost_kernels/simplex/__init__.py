"""The simplex method for a batch of small zero-sum games."""

from ..dispatch import kernel
from . import reference
from .reference import normalized, settle

simplex = kernel(reference.simplex, "numba", "triton")

__all__ = ["normalized", "settle", "simplex"]
