"""Labelled tables, from files or from memory: their reading, their splits, and their form for a class of hypotheses."""
