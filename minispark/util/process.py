"""This process and the system: the cores it may use, and its ties to its parent and children."""

from __future__ import annotations

import contextlib
import os
import signal
import sys

from .cgroups import cpu_quota

_SET_PARENT_DEATH_SIGNAL = 1
_SET_CHILD_SUBREAPER = 36


def available_cores() -> int:
    """Return the cores that this process may run on, or its container's quota if that is lower."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, cpu_quota() or sys.maxsize)


def adopt_orphans() -> None:
    """Keeps every descendant in this process's tree, even one whose parent has gone."""
    _prctl(_SET_CHILD_SUBREAPER, 1)


def die_with_parent() -> None:
    _prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        with contextlib.suppress(ImportError):  # Python can be built without it.
            import ctypes

            ctypes.CDLL(None).prctl(option, value, 0, 0, 0)
