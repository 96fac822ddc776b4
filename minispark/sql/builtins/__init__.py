"""Spark's built-in functions, each with its result type, its column's name and its SQL."""
