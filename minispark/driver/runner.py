"""Runs jobs on behalf of the user's threads, and turns their outcome into values or errors."""

from __future__ import annotations

import contextlib
import os
import pickle
import sys
import threading
from collections.abc import Sequence
from typing import Any

from .. import accumulators, tasksetup
from ..closures import warn
from ..errors import JobCancelled, JobFailed
from ..plan.stages import Stage
from ..scheduler.model import Cancel, Fail, Finish
from .loop import Driver


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.properties: dict[str, str] = {}


class Runner:
    def __init__(self, driver: Driver, files: str, max_result_bytes: int | None) -> None:
        self.thread = _ThreadState()
        self.files = files
        """The folder of `SparkFiles`."""
        self.added_files = 0
        """Raise it after adding to that folder, so that executors look for modules afresh."""
        self._driver = driver
        self._max_result_bytes = max_result_bytes

    def run(
        self, stage: Stage, partitions: Sequence[int], profiler: bytes | None = None
    ) -> list[Any]:
        """The result of each of those partitions, in their order."""
        environment = self._environment() | {"profiler": profiler}
        job = self._driver.submit(stage, partitions, dict(self.thread.properties), environment)
        try:
            # A signal may land on another thread, which would not interrupt an endless wait.
            while not job.ended.wait(0.1):
                pass
        except BaseException:
            self._driver.post(Cancel(job.id, "the job was interrupted"))
            raise
        verdict, job.verdict = job.verdict, None
        accumulators.merge_updates()
        for text in job.warnings:
            warn(text)
        if isinstance(verdict, Fail):
            raise _error(verdict) from _cause(verdict)
        assert isinstance(verdict, Finish)
        return [pickle.loads(verdict.results[partition].value) for partition in partitions]

    def _environment(self) -> dict[str, Any]:
        try:
            cwd = os.getcwd()
        except FileNotFoundError:
            cwd = os.sep
        return {
            "cwd": cwd,
            "path": [path for path in sys.path if isinstance(path, str)],
            "setup": list(tasksetup.locations),
            "files": self.files,
            "added_files": self.added_files,
            "max_result_bytes": self._max_result_bytes,
        }


def _error(failure: Fail) -> JobFailed:
    text: str = failure.error if isinstance(failure.error, str) else failure.error["text"]
    if failure.attempts > 1:
        summary, gap, rest = text.partition("\n\n")
        text = f"{summary}\n  the task was tried {failure.attempts} times{gap}{rest}"
    return JobCancelled(text) if failure.cancelled else JobFailed(text)


def _cause(failure: Fail) -> BaseException | None:
    with contextlib.suppress(Exception):  # Not every exception survives pickling.
        cause: BaseException = pickle.loads(failure.error["exception"])
        return cause
    return None
