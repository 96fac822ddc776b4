"""Resolves names and types, and builds the logical plan. DataFrames and SQL both come through here."""
