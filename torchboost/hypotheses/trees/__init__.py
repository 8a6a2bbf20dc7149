"""Decision trees on a table, greedy or optimal."""
