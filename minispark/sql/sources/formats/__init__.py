"""The readers and the writers of each file format."""
