"""Every decision stump on a table."""
