"""Shows what an application does: progress bars, the live page and the report."""
