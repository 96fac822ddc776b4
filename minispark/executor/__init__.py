"""Runs tasks: the Python lane, the operators, and the way into the compiled lane."""
