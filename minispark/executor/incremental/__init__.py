"""The operators that take up the work of an earlier run, after a shuffle."""
