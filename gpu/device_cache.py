"""Keeps the rows of cached partitions on the device, from one task to the next."""

from __future__ import annotations

import os
from collections.abc import Hashable
from typing import NamedTuple

from ..columnar.column import Column
from ..executor.task import Task
from ..shuffle.fetch import StoredFile


class CacheKey(NamedTuple):
    path: str | None
    """The path of the block file, if it is on this host."""
    file: Hashable
    part: Hashable


def key_of(task: Task, file: StoredFile, part: Hashable) -> CacheKey:
    path = None if file.fetcher.is_remote(file) else os.path.join(task.folder, file.summary.name)
    return CacheKey(path, (file.host, file.summary.name, file.summary.checksum), part)


class DeviceCache:
    """Holds columns on the device until their file has gone or another RDD needs the room.

    An iterative job reads partitions in a cycle, so evicting the oldest would leave none to find.
    """

    def __init__(self) -> None:
        self._kept: dict[CacheKey, tuple[int, Column]] = {}

    def find(self, key: CacheKey | None) -> Column | None:
        return self._kept[key][1] if key in self._kept else None

    def keep(self, key: CacheKey, stage: int, column: Column, room: int) -> None:
        used = column.nbytes + sum(held.nbytes for _, held in self._kept.values())
        for other in [k for k, (owner, _) in self._kept.items() if owner != stage]:
            if used > room:
                used -= self._kept.pop(other)[1].nbytes
        if used <= room:
            self._kept[key] = stage, column

    def shrink(self, room: int) -> None:
        """Drops the newest columns until the rest fit, as when more executors share the device."""
        used = sum(held.nbytes for _, held in self._kept.values())
        while used > room:
            used -= self._kept.popitem()[1][1].nbytes

    def forget_unpersisted(self) -> None:
        gone = {p for p in {key.path for key in self._kept} if p and not os.path.exists(p)}
        self._kept = {key: kept for key, kept in self._kept.items() if key.path not in gone}

    def clear(self) -> None:
        self._kept.clear()


resident = DeviceCache()
