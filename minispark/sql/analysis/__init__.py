"""Resolves names and types, and builds the logical plan, for DataFrames and SQL alike."""
