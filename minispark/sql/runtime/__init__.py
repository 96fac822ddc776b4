"""What runs inside a task: DuckDB on Arrow batches, the shuffle's writer, and Python functions."""
