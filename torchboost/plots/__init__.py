"""Plots. Each draws on the axes or the figure that it is given, or on a new figure, and returns the axes."""

from .additive import shapes
from .certificates import bounds
from .decisions import confusion, cost_curve, frontier, trade_off
from .geometry import coin_region, ladder

__all__ = ["bounds", "coin_region", "confusion", "cost_curve", "frontier", "ladder", "shapes", "trade_off"]
