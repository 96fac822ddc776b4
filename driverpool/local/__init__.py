"""A Ray cluster of several real nodes on this machine."""
