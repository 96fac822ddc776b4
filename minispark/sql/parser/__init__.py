"""Spark SQL as text. sqlglot parses it, and its tree becomes the DataFrames' own plan."""

from .queries import parse_expression

__all__ = ["parse_expression"]
