"""Lowers a logical plan to the engine's own nodes: queries for DuckDB, with shuffles between them."""
