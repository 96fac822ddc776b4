"""The record of a run, as lines of JSON: the latest in memory, and all in the event log.

Any thread notes an event, which only queues it. Encoding and writing are left to the threads that
wait for jobs, so a slow disk never holds up the scheduler. docs/ui.md has the format.
"""

from __future__ import annotations

import contextlib
import io
import os
import sys
import threading
import time
import zlib
from collections import deque
from typing import Any

Event = dict[str, Any]

FORMAT = "minispark event log"
VERSION = 1
SUFFIX = ".jsonl"

_EVENTS_IN_A_BLOCK = 256
_BLOCKS = 256


class _Recent:
    """The latest lines. They are much alike, so a block of them packs into a few kilobytes."""

    def __init__(self) -> None:
        self.has_forgotten = False
        self._blocks = deque[bytes](maxlen=_BLOCKS)
        self._loose: list[str] = []

    def add(self, line: str) -> None:
        self._loose.append(line)
        if len(self._loose) >= _EVENTS_IN_A_BLOCK:
            self.has_forgotten = len(self._blocks) == _BLOCKS
            self._blocks.append(zlib.compress("\n".join(self._loose).encode(), 1))
            self._loose = []

    def lines(self) -> list[str]:
        packed = (zlib.decompress(block).decode().split("\n") for block in self._blocks)
        return [line for lines in (*packed, self._loose) for line in lines]


class Journal:
    def __init__(self) -> None:
        self.running: dict[int, Event] = {}
        """The tasks that have started and not ended, by attempt."""
        self._zero = time.monotonic()
        self._header: Event = {"format": FORMAT, "version": VERSION, "started": time.time()}
        self._queued = deque[Event]()
        self._encoded = 0
        # Apart, so that a job of very many tasks does not push out its own description.
        self._tasks, self._others = _Recent(), _Recent()
        self._log: io.FileIO | None = None
        self._lock = threading.RLock()

    def begin(self, application: Event, folder: str | None) -> None:
        self._header |= application
        if folder is None:
            return
        try:
            os.makedirs(folder, exist_ok=True)
            name = f"{application['id']}-{os.getpid()}{SUFFIX}"
            self._log = io.FileIO(os.path.join(folder, name), "x")
        except (OSError, ValueError) as error:
            _complain(folder, error)
        self._write(_encoded([self._header]))

    def now(self) -> float:
        """Seconds since the run began."""
        return round(time.monotonic() - self._zero, 6)

    def note(self, event: Event) -> None:
        self._queued.append(event)

    def flush(self) -> None:
        """Bring the log up to date. With no log, events are packed a block at a time."""
        if self._log or len(self._queued) >= _EVENTS_IN_A_BLOCK:
            self._take_queued()

    def close(self) -> None:
        self.note({"event": "stop", "time": self.now()})
        self.flush()
        with self._lock:
            self._close_log()

    @property
    def revision(self) -> int:
        """Grows with each event."""
        return self._encoded + len(self._queued)

    def snapshot(self) -> tuple[list[str], bool]:
        """What a log would hold now, with the running tasks; and whether any of it is forgotten."""
        with self._lock:
            self._take_queued()
            now = self.now()
            running = [task | {"end": now} for task in self.running.copy().values()]
            lines = [*self._others.lines(), *self._tasks.lines(), *_encoded(running)]
            has_forgotten = self._others.has_forgotten or self._tasks.has_forgotten
        return [*_encoded([self._header]), *lines], has_forgotten

    def _take_queued(self) -> None:
        with self._lock:
            events = [self._queued.popleft() for _ in range(len(self._queued))]
            self._encoded += len(events)
            lines = _encoded(events)
            for event, line in zip(events, lines, strict=True):
                (self._tasks if event["event"] == "task" else self._others).add(line)
            self._write(lines)

    def _write(self, lines: list[str]) -> None:
        if self._log is None or not lines:
            return
        unwritten = memoryview(("\n".join(lines) + "\n").encode())
        try:
            while unwritten:
                unwritten = unwritten[self._log.write(unwritten) :]
        except OSError as error:
            _complain(self._log.name, error)
            self._close_log()

    def _close_log(self) -> None:
        log, self._log = self._log, None
        if log:
            with contextlib.suppress(OSError):
                log.close()


def _encoded(events: list[Event]) -> list[str]:
    import json  # A short run with no log never comes here.

    return list(map(json.JSONEncoder(separators=(",", ":"), default=str).encode, events))


def _complain(place: object, error: Exception) -> None:
    """Not as a warning, which a program may have made an error."""
    cause = getattr(error, "strerror", None) or error
    with contextlib.suppress(Exception):
        message = f"minispark: the event log cannot be written to {place} ({cause}); jobs go on"
        print(message, file=sys.stderr)
