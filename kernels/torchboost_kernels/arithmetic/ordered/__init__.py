"""A float sum that every path can repeat bit for bit."""

from .reference import ordered_sum

__all__ = ["ordered_sum"]
