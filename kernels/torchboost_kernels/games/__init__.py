"""Solving batches of zero-sum games."""
