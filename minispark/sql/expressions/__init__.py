"""Expressions: as the program wrote them (`syntax`), and resolved (`typed`)."""
