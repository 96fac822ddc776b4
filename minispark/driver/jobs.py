"""The driver's records of its jobs and stages, which waiting threads and `StatusTracker` read."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..events.log import EventLog
from ..scheduler.events import Fail, Finish
from .event_listener import JobListener, current

GROUP = "spark.jobGroup.id"
DESCRIPTION = "spark.job.description"
INTERRUPT = "spark.job.interruptOnCancel"
TAGS = "spark.job.tags"


@dataclass
class StageProgress:
    name: str
    tasks: int
    active: int = 0
    completed: int = 0
    failed: int = 0


@dataclass
class JobRecord:
    id: int
    properties: Mapping[str, str]
    environment: Mapping[str, Any]
    """The driver's working folder, `sys.path` and the like, as they were at submission."""
    stages: dict[int, None] = field(default_factory=dict)
    status: str = "RUNNING"
    verdict: Finish | Fail | None = None
    ended: threading.Event = field(default_factory=threading.Event)
    warnings: list[str] = field(default_factory=list)
    failed_on: list[str] = field(default_factory=list)
    """On a cluster, the names of the hosts on which the fatal task failed, the latest last."""
    listener: JobListener | None = field(default_factory=current.get)
    """The listener of the action that the submitting thread is carrying out."""

    @property
    def tags(self) -> set[str]:
        return set(filter(None, self.properties.get(TAGS, "").split(",")))

    def waited(self) -> None:
        """The thread that waits for the job calls this now and then, to update logs and bars."""
        if listener := self.listener:
            listener.waited()

    def end(self, verdict: Finish | Fail) -> None:
        self.status = "SUCCEEDED" if isinstance(verdict, Finish) else "FAILED"
        self.verdict = verdict
        self.environment, self.listener = {}, None
        self.ended.set()


class History:
    """Recent jobs and stages. Other threads iterate over copies, as the driver's thread writes."""

    _KEPT = 1000

    def __init__(self) -> None:
        self.jobs: dict[int, JobRecord] = {}
        self.stages: dict[int, StageProgress] = {}
        self.event_log = EventLog()

    def trim(self) -> None:
        """Forget the oldest jobs that have ended, so that a long loop does not fill the memory."""
        if len(self.jobs) > 2 * self._KEPT:
            for job in list(self.jobs.values())[: -self._KEPT]:
                if job.ended.is_set():
                    del self.jobs[job.id]
            remembered = {stage for job in list(self.jobs.values()) for stage in job.stages}
            self.stages = {
                id: stage for id, stage in self.stages.items() if id in remembered or stage.active
            }
