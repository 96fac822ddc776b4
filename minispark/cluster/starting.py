"""Starts the backend that a master names."""

from __future__ import annotations

from ..settings import Settings
from .local import LocalBackend


def start_backend(settings: Settings, scratch: str) -> LocalBackend:
    return LocalBackend(settings, scratch)
