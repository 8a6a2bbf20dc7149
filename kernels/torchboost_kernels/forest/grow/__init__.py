"""Growing a batch of trees, a level at a time."""

from ...dispatch import kernel
from . import reference
from .reference import Limits, Rules, Table, Trees, channels

grow = kernel(reference.grow, "numba", "cuda")

__all__ = ["Limits", "Rules", "Table", "Trees", "channels", "grow"]
