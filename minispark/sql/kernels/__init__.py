"""Python functions for the values that DuckDB cannot compute exactly as Spark does."""
