"""Rewrites a logical plan into one that gives the same rows sooner. Each rule can be turned off."""
