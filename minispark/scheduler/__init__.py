"""Decides which task runs where. It has no sockets, threads or clock."""
