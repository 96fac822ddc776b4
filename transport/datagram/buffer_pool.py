"""Packet buffers outside the Python heap, registered with the network card a slab at a time.

The address space for the largest size is reserved at once, so a buffer is just a number, and
neighbours are taken and given back as one range. Only the slabs in use take memory.
"""

from __future__ import annotations

import ctypes
import mmap
import resource
from array import array
from collections.abc import Callable
from typing import Protocol

SLAB_BYTES = 256 << 10
IDLE_SECONDS = 5.0
# Queue pairs and completion queues are pinned too.
_SHARE_OF_MEMLOCK = 0.75
_ABSENT, _FREE, _TAKEN = b"\0", b"\1", b"\2"


class MemoryRegion(Protocol):
    """A registered slab."""

    @property
    def lkey(self) -> int: ...

    def close(self) -> None: ...


Register = Callable[[int, int], MemoryRegion]
"""A function that pins (address, length), and raises OSError if it may not."""


class BufferPool:
    def __init__(self, buffer_bytes: int, limit: int, register: Register | None = None) -> None:
        """The pool never holds more than `limit` bytes, nor pins more than the process may."""
        self.buffer_bytes = buffer_bytes
        self.slab_buffers = max(1, SLAB_BYTES // buffer_bytes)
        while self.slab_buffers * buffer_bytes % mmap.PAGESIZE:  # Slabs must not share a page.
            self.slab_buffers += 1
        self._slab_bytes = self.slab_buffers * buffer_bytes
        slabs = max(1, (min(limit, lockable_bytes()) if register else limit) // self._slab_bytes)
        self.capacity = slabs * self.slab_buffers
        self._register = register
        self._map = mmap.mmap(-1, slabs * self._slab_bytes, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        if register:
            # Otherwise a task's fork could leave the card writing to pages that this process has
            # lost.
            self._map.madvise(mmap.MADV_DONTFORK)
        self.memory = memoryview(self._map)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self._map))
        end = self.address + len(self._map)
        self.addresses = memoryview(array("Q", range(self.address, end, buffer_bytes)))
        self.lkeys = memoryview(bytearray(4 * self.capacity)).cast("I")
        """The card's key for each buffer."""
        self._states = bytearray(self.capacity)
        self._regions: dict[int, MemoryRegion | None] = {}
        self._idle_since: dict[int, float] = {}

    @property
    def held_bytes(self) -> int:
        """The bytes that are resident and, with `register`, pinned."""
        return len(self._regions) * self._slab_bytes

    @property
    def taken(self) -> int:
        return self._states.count(_TAKEN)

    def take(self, most: int) -> range:
        """Take the lowest free buffers, all of one slab. There are none if the pool cannot grow."""
        first = self._states.find(_FREE)
        if first < 0 and (first := self._grow()) < 0:
            return range(0)
        slab, within = divmod(first, self.slab_buffers)
        some = self._states[first : first + min(most, self.slab_buffers - within)]
        count = len(some) - len(some.lstrip(_FREE))
        self._states[first : first + count] = _TAKEN * count
        self._idle_since.pop(slab, None)
        return range(first, first + count)

    def give_back(self, buffers: range) -> None:
        if self._states.count(_TAKEN, buffers.start, buffers.stop) != len(buffers):
            raise ValueError("a buffer was given back that is not taken")
        self._states[buffers.start : buffers.stop] = _FREE * len(buffers)

    def shrink(self, now: float) -> None:
        """Release the slabs that no call has found in use for `IDLE_SECONDS`."""
        for slab in list(self._regions):
            is_idle = _TAKEN not in self._states[self._buffers_of(slab)]
            if is_idle and now - self._idle_since.setdefault(slab, now) >= IDLE_SECONDS:
                self._release(slab)

    def close(self) -> None:
        """The card must have stopped using the buffers."""
        for slab in list(self._regions):
            self._release(slab)

    def _grow(self) -> int:
        """Add a slab, and return its first buffer, or -1."""
        if (first := self._states.find(_ABSENT)) < 0:
            return -1
        slab, region = first // self.slab_buffers, None
        if self._register:
            try:
                region = self._register(self.address + slab * self._slab_bytes, self._slab_bytes)
            except OSError:  # Something else in this process has used up the limit.
                return -1
            self.lkeys[self._buffers_of(slab)] = array("I", [region.lkey]) * self.slab_buffers
        self._regions[slab] = region
        self._states[self._buffers_of(slab)] = _FREE * self.slab_buffers
        return first

    def _release(self, slab: int) -> None:
        if region := self._regions.pop(slab):
            region.close()
        self._idle_since.pop(slab, None)
        self._states[self._buffers_of(slab)] = _ABSENT * self.slab_buffers
        self._map.madvise(mmap.MADV_DONTNEED, slab * self._slab_bytes, self._slab_bytes)

    def _buffers_of(self, slab: int) -> slice:
        return slice(slab * self.slab_buffers, (slab + 1) * self.slab_buffers)


def lockable_bytes() -> int:
    limit, _ = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    return 1 << 62 if limit == resource.RLIM_INFINITY else int(limit * _SHARE_OF_MEMLOCK)
