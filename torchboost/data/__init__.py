"""Frames and files as tables.

`frames` and `reader` give a `RawTable` of cells, as their source holds them. `inference` decides each column's kind,
once, and the result is a `Schema`. `conversion` reads cells by a schema into a `Table`, at training and ever after.
"""
