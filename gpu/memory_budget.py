"""Divides a device's memory among the processes that use it."""

from __future__ import annotations

from typing import NamedTuple

from .devices import Device

# Processes cannot share a CUDA context, and each takes some hundreds of MiB. This is an assumption.
CONTEXT_BYTES = 512 << 20
_MOST_IDLE_BYTES = 512 << 20


class MemoryBudget(NamedTuple):
    tasks: int
    """For the tasks in service, of all processes together."""
    cache: int
    """For one process's cached partitions."""
    idle: int
    """For the freed blocks that one process keeps pooled between its turns."""


def most_processes(device: Device) -> int | None:
    """Returns how many processes may use the device: their contexts may take half of it."""
    return None if device.is_simulated else max(1, device.memory // 2 // CONTEXT_BYTES)


def budget_of(device: Device, processes: int) -> MemoryBudget:
    free = max(0, device.memory - (0 if device.is_simulated else processes * CONTEXT_BYTES))
    idle = min(_MOST_IDLE_BYTES, free // 8 // processes)
    half = (free - processes * idle) // 2
    return MemoryBudget(max(1, half), half // processes, idle)
