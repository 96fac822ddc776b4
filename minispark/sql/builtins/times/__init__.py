"""The built-in functions of dates, timestamps and intervals."""
