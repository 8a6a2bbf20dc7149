"""Plots. Each draws on `ax`, or on a new figure, and returns the axes."""

from .certificates import bounds
from .decisions import cost_curve, frontier, trade_off
from .geometry import coin_region, ladder

__all__ = ["bounds", "coin_region", "cost_curve", "frontier", "ladder", "trade_off"]
