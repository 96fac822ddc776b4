"""Transports: how blocks cross between hosts. Each implements `minispark.ports.Transport`."""
