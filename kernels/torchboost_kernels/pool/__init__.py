"""Searching a pool of hypotheses, which are given by their predictions."""
