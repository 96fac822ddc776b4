"""The record of a run: the latest events in memory, and all as lines of JSON in the event log.

Any thread may add an event, which only queues it. Encoding and writing are left to the threads that
wait for jobs, so a slow disk never holds up the scheduler. The format is described in
docs/reference/event-log.md.
"""

from __future__ import annotations

import contextlib
import io
import json
import os
import pickle
import sys
import threading
import time
import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

from ..util.fs import private_opener
from . import schema

Json = dict[str, Any]

FORMAT = "minispark event log"
VERSION = 2
SUFFIX = ".jsonl"

_EVENTS_IN_A_BLOCK = 256
_BLOCKS = 256
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class _Recent:
    """The latest events, in compressed blocks of a few kilobytes each."""

    def __init__(self) -> None:
        self.forgotten_until = 0.0
        self._blocks = deque[tuple[float, bytes]]()
        """Each block is paired with the latest time in it."""
        self._loose: list[Json] = []

    def add(self, events: list[Json]) -> None:
        self._loose += events
        while len(self._loose) >= _EVENTS_IN_A_BLOCK:
            block = self._loose[:_EVENTS_IN_A_BLOCK]
            latest = max(event.get("end") or event.get("time", 0.0) for event in block)
            self._blocks.append((latest, zlib.compress(pickle.dumps(block), 1)))
            if len(self._blocks) > _BLOCKS:
                self.forgotten_until = max(self.forgotten_until, self._blocks.popleft()[0])
            del self._loose[:_EVENTS_IN_A_BLOCK]

    def events(self) -> Iterator[Json]:
        """Return the events that are held now. Each block is unpacked only when it is read."""
        blocks = map(pickle.loads, map(zlib.decompress, [data for _, data in self._blocks]))
        return chain(chain.from_iterable(blocks), list(self._loose))


class EventLog:
    def __init__(self) -> None:
        self.running: dict[int, schema.Task] = {}
        """The tasks that have started and not ended, by attempt."""
        self.progress: dict[int, Mapping[int, tuple[int, int]]] = {}
        """For each running job, how many tasks of each stage are done, and of how many."""
        self.path: str | None = None
        self._zero = time.monotonic_ns()
        self.header: Json = {"format": FORMAT, "version": VERSION, "started": time.time()}
        self._queued = deque[schema.Event]()
        self._taken = 0
        # Tasks are kept apart, so that very many of them do not push out their job's description.
        self._tasks, self._others = _Recent(), _Recent()
        self._log: io.FileIO | None = None
        self._lock = threading.RLock()

    def begin(self, application: Json, folder: str | None) -> None:
        self.header |= application
        if folder is None:
            return
        try:
            # A log holds source lines and records, so it is for its owner alone.
            os.makedirs(folder, 0o700, exist_ok=True)
            name = f"{application['id']}-{os.getpid()}{SUFFIX}"
            self._log = io.FileIO(os.path.join(folder, name), "x", opener=private_opener)
            self.path = os.path.abspath(os.path.join(folder, name))
        except (OSError, ValueError) as error:
            _complain(folder, error)
        self._write([self.header])

    def now(self) -> float:
        """Seconds since the run began."""
        return (time.monotonic_ns() - self._zero) // 1000 / 1e6

    def add(self, event: schema.Event) -> None:
        self._queued.append(event)

    def flush(self) -> None:
        """Bring the log up to date. With no log, events are packed a block at a time."""
        if self._log or len(self._queued) >= _EVENTS_IN_A_BLOCK:
            self._take_queued()

    def close(self, outcome: schema.Outcome, error: str) -> None:
        """Call this after the driver's thread has ended, when no task can report any more."""
        now = self.now()
        self._queued += (replace(t, end=now, outcome="abandoned") for t in self.running.values())
        self.running = {}
        self.add(schema.Stop(now, outcome, error))
        self.flush()
        with self._lock:
            self._close_log()

    @property
    def revision(self) -> int:
        """A number that grows with each event."""
        return self._taken + len(self._queued)

    def snapshot(self) -> tuple[Iterator[Json], float]:
        """Return the recent events and the running tasks, and the time since when none is lost."""
        with self._lock:
            self._take_queued()
            running = [replace(task, end=self.now()) for task in self.running.copy().values()]
            events = chain(
                self._others.events(), self._tasks.events(), map(schema.to_json, running)
            )
            return events, max(self._others.forgotten_until, self._tasks.forgotten_until)

    def _take_queued(self) -> None:
        with self._lock:
            events = [schema.to_json(self._queued.popleft()) for _ in range(len(self._queued))]
            self._taken += len(events)
            self._write(events)
            self._tasks.add([event for event in events if event["event"] == "task"])
            self._others.add([event for event in events if event["event"] != "task"])

    def _write(self, events: list[Json]) -> None:
        if self._log is None or not events:
            return
        try:
            # Encoding one list is much quicker than encoding each event. The pattern cannot occur
            # inside a string, where quotes are escaped.
            lines = _encode(events)[1:-1].replace('},{"event":', '}\n{"event":') + "\n"
            unwritten = memoryview(lines.encode())
            while unwritten:
                unwritten = unwritten[self._log.write(unwritten) :]
        except (OSError, TypeError, ValueError) as error:
            _complain(self._log.name, error)
            self.path = None
            self._close_log()

    def _close_log(self) -> None:
        log, self._log = self._log, None
        if log:
            with contextlib.suppress(OSError):
                log.close()


def append(path: str, event: schema.Event) -> None:
    """Add to a closed log, unless the program has since moved or deleted it."""
    with contextlib.suppress(OSError), open(os.open(path, os.O_WRONLY | os.O_APPEND), "w") as file:
        file.write(_encode(schema.to_json(event)) + "\n")


def _complain(place: object, error: Exception) -> None:
    """This prints and does not warn, because a program may have turned warnings into errors."""
    cause = getattr(error, "strerror", None) or error
    with contextlib.suppress(Exception):
        message = f"minispark: the event log cannot be written to {place} ({cause}); jobs go on"
        print(message, file=sys.stderr)
