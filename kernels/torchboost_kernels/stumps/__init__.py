"""Searching every stump of a binned table."""
