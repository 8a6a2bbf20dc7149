"""Decision trees on a table, greedy or optimal."""

from ...runtime.migrations.pickles import old_names

__getattr__ = old_names(__name__)  # for the pickles of earlier releases
