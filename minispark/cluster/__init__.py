"""Starts executors on this machine, and reports their loss."""
