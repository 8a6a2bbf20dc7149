"""Growing a batch of trees, a level at a time."""

from ..dispatch import kernel
from . import reference
from .reference import Rules, Table, Trees, channels

grow = kernel(reference.grow, "numba", "cuda")

__all__ = ["Rules", "Table", "Trees", "channels", "grow"]
