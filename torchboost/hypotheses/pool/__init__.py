"""Pools: hypotheses that are given by their predictions."""

from ...runtime.migrations.pickles import old_names

__getattr__ = old_names(__name__)  # for the pickles of earlier releases
