"""The key hash, and the files that hold shuffled, cached and spilled rows."""
