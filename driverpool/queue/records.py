"""Stores the queue's state on the head's disk, so that its process may die at any moment."""

from __future__ import annotations

import logging
import os
from pathlib import Path
from typing import ClassVar, Literal

import msgspec

from .. import versioned_json
from ..errors import ClusterError
from ..model import Job
from .admission import DriverSize
from .scaling_policy import Bounds

_MOST_OUTPUT_AT_ONCE = 4 << 20


class QueueSettings(msgspec.Struct, kw_only=True):
    secret: str
    port: int = 0
    shape: DriverSize | None = None
    """The size of a pool node, which must be known even while there is none."""
    bounds: Bounds | None = None
    """The pool's limits. If none are given, the pool keeps the nodes that it first finds."""
    most_nodes: int | None = None
    drain_by: float | None = None
    max_concurrent_jobs: int | None = None


class StopRequest(msgspec.Struct):
    state: Literal["ERROR", "CANCELLED"]
    message: str
    since: float


class StoredJob(msgspec.Struct, kw_only=True):
    VERSION: ClassVar[int] = 2

    job: Job
    number: int
    attempt: int = 0
    """The number of times that the job has been given a node."""
    stop: StopRequest | None = None

    @property
    def ray_id(self) -> str:
        return self.job.id if self.attempt == 1 else f"{self.job.id}-{self.attempt}"


class RecordStore:
    def __init__(self, folder: Path) -> None:
        self._jobs = folder / "jobs"
        self._settings = folder / "settings.json"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._jobs.mkdir(exist_ok=True)

    def settings(self, first: QueueSettings) -> QueueSettings:
        return (
            versioned_json.load(self._settings, QueueSettings) if self._settings.exists() else first
        )

    def save_settings(self, settings: QueueSettings) -> None:
        versioned_json.save(self._settings, settings)

    def load(self) -> list[StoredJob]:
        records = []
        for path in self._jobs.glob("*.json"):
            try:
                records.append(versioned_json.load(path, StoredJob))
            except ClusterError as error:  # One bad file must not stop everybody's jobs.
                logging.getLogger(__name__).warning("passing over a job: %s", error)
        for job in (record.job for record in records):
            job.name = job.name or os.path.basename(job.script)  # Version 1 has no name.
        return sorted(records, key=lambda record: record.number)

    def save(self, record: StoredJob) -> None:
        versioned_json.save(self._jobs / f"{record.job.id}.json", record)

    def package(self, job: str) -> Path:
        return self._jobs / f"{job}.package"

    def event_log(self, job: str) -> Path:
        return self._jobs / f"{job}.events"

    def write_events(self, job: str, offset: int, data: bytes) -> None:
        """Replace what follows `offset`. A later context's log begins at 0 again."""
        with open(self.event_log(job), "ab") as file:
            file.truncate(offset)
            file.write(data)

    def output_size(self, job: str) -> int:
        path = self._output(job)
        return path.stat().st_size if path.exists() else 0

    def write_output(self, job: str, offset: int, data: bytes) -> None:
        """Append the bytes that are new. A sender that got no answer sends the same bytes again."""
        with open(self._output(job), "ab") as file:
            file.write(data[max(file.tell() - offset, 0) :])

    def read_output(self, job: str, offset: int) -> bytes:
        if offset >= self.output_size(job):
            return b""
        with open(self._output(job), "rb") as file:
            file.seek(offset)
            return file.read(_MOST_OUTPUT_AT_ONCE)

    def _output(self, job: str) -> Path:
        return self._jobs / f"{job}.output"
