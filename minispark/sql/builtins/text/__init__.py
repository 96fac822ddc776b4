"""The built-in functions of strings and bytes."""
