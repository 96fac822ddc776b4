"""Lowers a logical plan to the engine's own nodes: DuckDB's queries, and shuffles."""
