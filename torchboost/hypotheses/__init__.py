"""Hypothesis classes, and the oracles that search them."""
