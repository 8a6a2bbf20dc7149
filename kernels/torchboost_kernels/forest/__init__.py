"""Binning a table, and growing, applying and explaining forests."""
