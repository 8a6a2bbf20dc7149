"""Binned tables, forests as plain arrays, and the grower that makes their trees."""
