"""Starts the backend that a master names."""

from __future__ import annotations

from ..ports import Backend, load
from ..settings import Settings
from .local import LocalBackend


def start_backend(settings: Settings, scratch: str) -> Backend:
    if settings.master.is_ray:
        on_ray: Backend = load("minispark.driverpool.executors.backend:RayBackend")(
            settings, scratch
        )
        return on_ray
    return LocalBackend(settings, scratch)
