"""Searching every rule, or every shallow tree, of a binned table."""
