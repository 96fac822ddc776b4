"""Expressions: as the program wrote them (`syntax`), and with names and types resolved (`typed`)."""
