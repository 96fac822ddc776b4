"""This process and the system: the cores it may use, and its ties to its parent and children."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
import time

from .cgroups import cpu_quota

IS_LINUX = sys.platform == "linux"
_WATCH_SECONDS = 0.25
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


def watch_parent(parent: int) -> None:
    """Ends this process, which must lead its group, when that parent has gone.

    Only Linux can have the kernel do so. Elsewhere a thread looks, whenever it gets the GIL.
    """

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_WATCH_SECONDS)
        os.killpg(0, signal.SIGKILL)

    if IS_LINUX:
        die_with_parent()
    else:
        threading.Thread(target=watch, name="minispark-parent", daemon=True).start()


def _prctl(option: int, value: int) -> None:
    if IS_LINUX:
        with contextlib.suppress(ImportError):  # Python can be built without it.
            import ctypes

            ctypes.CDLL(None).prctl(option, value, 0, 0, 0)
