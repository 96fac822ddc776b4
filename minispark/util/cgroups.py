"""Reads the CPU quota and the memory limit of this process's container, under cgroup v1 and v2.

A limit on any group above the process's own applies too, so the lowest one counts. A container may
have its own group mounted as the root while `/proc` gives the path on the host. The folders of that
path are then missing, and the root has the limit.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

_MOUNT = "/sys/fs/cgroup"
_MEMBERSHIP = "/proc/self/cgroup"


def cpu_quota(mount: str = _MOUNT, membership: str = _MEMBERSHIP) -> int | None:
    """Return the quota in cores, rounded up as the JVM does, or None if there is none."""
    quotas = []
    for folder in _folders("cpu", mount, membership):
        v1 = _numbers(folder, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        match v1 or _numbers(folder, "cpu.max"):
            case [quota, period] if quota > 0 and period > 0:
                quotas.append(-(-quota // period))
    return min(quotas, default=None)


def memory_limit(mount: str = _MOUNT, membership: str = _MEMBERSHIP) -> int | None:
    """Return the limit in bytes. For no limit, v2 gives None and v1 a very large number."""
    limits = (
        limit
        for folder in _folders("memory", mount, membership)
        for name in ("memory.max", "memory.limit_in_bytes")
        for limit in _numbers(folder, name)
    )
    return min((limit for limit in limits if limit > 0), default=None)


def _folders(controller: str, mount: str, membership: str) -> Iterator[str]:
    """Yield the folders of the process's group and of those above it, in both versions."""
    v1_path = v2_path = ""
    v1_mounts = {controller}
    with contextlib.suppress(OSError, ValueError), open(membership, encoding="utf-8") as lines:
        for line in lines:
            _, controllers, path = line.rstrip("\n").split(":", 2)
            if not controllers:
                v2_path = path
            elif controller in controllers.split(","):
                v1_path = path
                v1_mounts.add(controllers)
    for root, path in (("", v2_path), *((name, v1_path) for name in v1_mounts)):
        steps = [step for step in path.split("/") if step]
        if os.pardir not in steps:  # Otherwise the group is outside what is mounted.
            yield from (os.path.join(mount, root, *steps[:n]) for n in range(len(steps) + 1))


def _numbers(folder: str, *names: str) -> list[int]:
    """Return the numbers in these files, or none if a file is missing or says `max`."""
    numbers: list[int] = []
    try:
        for name in names:
            with open(os.path.join(folder, name), "rb") as file:
                numbers += map(int, file.read().split())
    except (OSError, ValueError):
        return []
    return numbers
