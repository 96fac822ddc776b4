"""The built-in functions of JSON and CSV that a column holds as text."""
