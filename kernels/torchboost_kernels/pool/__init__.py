"""Weighted sums over the rows of a bit-packed pool."""

from ..dispatch import kernel
from . import reference
from .reference import BLOCK, packed_shape

pack = kernel(reference.pack, triton=False)
unpack = kernel(reference.unpack, triton=False)
pool_sums = kernel(reference.pool_sums)

__all__ = ["BLOCK", "pack", "packed_shape", "pool_sums", "unpack"]
