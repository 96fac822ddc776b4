"""Memory budgets, which tell an operator when to spill."""

from __future__ import annotations

import mmap
import resource
import sys

# The interpreter, NumPy and Arrow, with the temporaries of one batch.
_OVERHEAD_BYTES = 128 << 20
_PEAK_UNIT = 1 if sys.platform == "darwin" else 1024


class Budget:
    """An operator's share of the executor's memory.

    Estimates decide, so that a task spills alike each time it runs. The process's real size is a
    backstop for what sampling misses.
    """

    def __init__(self, share: int, executor_memory: int) -> None:
        self.share = share
        self._ceiling = executor_memory + _OVERHEAD_BYTES
        self._calls = 0

    def is_exceeded_by(self, estimate: int) -> bool:
        if estimate > self.share:
            return True
        self._calls += 1
        if self._calls < 4:
            return False
        used = private_bytes()
        if self._calls == 4:
            # Broadcasts and the like are not this operator's to free.
            self._ceiling = max(self._ceiling, used + self.share // 2)
        if used <= self._ceiling:
            return False
        # Freed memory is reused rather than returned, so only further growth counts from here on.
        self._ceiling = used + self.share // 8
        return True


def private_bytes() -> int:
    """Returns this process's resident memory that no file backs.

    Without `/proc` it returns the peak so far. That serves a budget too, which looks for growth.
    """
    try:
        with open("/proc/self/statm", "rb", buffering=0) as file:
            _, resident, shared, *_ = file.read(200).split()
    except OSError:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _PEAK_UNIT
    return (int(resident) - int(shared)) * mmap.PAGESIZE
