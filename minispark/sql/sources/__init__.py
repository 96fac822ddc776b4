"""Reads and writes the files of DataFrames: `spark.read` and `df.write`."""
