"""Pools: hypotheses that are given by their predictions."""
