"""Costs, zero-sum games, and what guessing can achieve."""
