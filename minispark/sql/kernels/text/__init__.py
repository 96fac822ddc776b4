"""Java's ways with strings, for the cases in which DuckDB has another."""
