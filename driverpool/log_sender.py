"""Sends a driver's event log to the head as it grows, so that the job's page outlives its node."""

from __future__ import annotations

import threading
from contextlib import suppress
from pathlib import Path

from ..events.log import SUFFIX
from .connection import QueueConnection
from .errors import ClusterError

_PERIOD = 1.0
_MOST_AT_ONCE = 1 << 20
# The head reads a whole log to draw its page. This is about 80,000 tasks.
_LONGEST_LOG = 16 << 20


class LogSender:
    """Follows the log of the driver's latest context. No failure here may fail the job."""

    def __init__(self, queue: QueueConnection, job: str, folder: Path) -> None:
        self._queue = queue
        self._job = job
        self._folder = folder
        self._log: Path | None = None
        self._sent = 0
        self._is_ending = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._is_ending.set()
        self._thread.join()

    def _run(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._is_ending.wait(_PERIOD)
            with suppress(ClusterError, OSError):
                self._send()

    def _send(self) -> None:
        # A log's name begins with the time at which its context started.
        latest = max(self._folder.glob(f"*{SUFFIX}"), default=None)
        if latest is None:
            return
        if latest != self._log:
            self._log, self._sent = latest, 0
        with open(latest, "rb") as file:
            while self._sent < _LONGEST_LOG:
                file.seek(self._sent)
                if not (lines := file.read(_MOST_AT_ONCE) + file.readline()).endswith(b"\n"):
                    lines = lines[: lines.rfind(b"\n") + 1]  # The last is still being written.
                if not lines:
                    return
                self._queue.call("add_events", None, job=self._job, offset=self._sent, data=lines)
                self._sent += len(lines)
