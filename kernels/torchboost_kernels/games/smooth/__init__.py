"""The equilibria of games in which each player also values entropy."""

from ...dispatch import kernel
from . import reference

smooth_strategies = kernel(reference.smooth_strategies, "numba")
