"""Reuses the work of earlier runs: whole results and stages (IDE), and appended input (MER)."""
