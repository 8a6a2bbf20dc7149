"""A module for each suite in `catalog.SUITES`. Its `run(bench)` checks each answer and yields the results."""
