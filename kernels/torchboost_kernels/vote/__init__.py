"""Fitting and tallying a weighted vote."""
