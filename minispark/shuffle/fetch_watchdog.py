"""Tells the driver when a fetch from another host is stalled, and when it goes on again.

The task's own thread is blocked in the transport, so another thread has to. The driver then says
what the job is waiting for, and ends the task at once if it knows that the file is lost.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable

from ..rpc import Message

_LOOK_EVERY_SECONDS = 0.5


class FetchWatchdog:
    def __init__(self, tell_driver: Callable[[Message], None]) -> None:
        self._tell_driver = tell_driver
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._awaited: Callable[[], Message] | None = None
        self._looks = 0
        """The number of times that the thread has seen the present wait."""

    def waiting_for(self, file: Callable[[], Message] | None) -> None:
        """Begin a new wait, for the file that this function describes. None ends the last one."""
        with self._lock:
            if self._looks > 1:
                self._tell_driver({"kind": "resumed"})
            self._awaited, self._looks = file, 0
        if self._thread is None:
            self._thread = threading.Thread(target=self._watch, name="minispark-fetch", daemon=True)
            self._thread.start()

    def _watch(self) -> None:
        with contextlib.suppress(OSError):  # The driver has gone.
            while True:
                time.sleep(_LOOK_EVERY_SECONDS)
                with self._lock:
                    if self._awaited:
                        self._looks += 1
                        if self._looks == 2:
                            self._tell_driver({"kind": "stalled"} | self._awaited())
