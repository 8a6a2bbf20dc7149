"""Every rule of a few threshold tests on a table."""
