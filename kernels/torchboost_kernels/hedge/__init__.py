"""Exponential weights, over the points of a game or over experts."""
