"""Executors on Ray, and the pools of nodes that run drivers."""
