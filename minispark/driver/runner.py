"""Runs jobs on behalf of the user's threads, and turns their outcome into values or errors."""

from __future__ import annotations

import contextlib
import math
import os
import pickle
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .. import accumulators
from ..errors import JobCancelled, JobFailed
from ..io.filesystems.base import MissingFileError
from ..plan.actions import Take
from ..plan.stages import Stage
from ..scheduler.events import Cancel, Fail, Finish
from ..serialization import warn
from ..util import stored_pickles, task_setup
from ..util.counted_warnings import totals
from .loop import Driver
from .reloads import Reloads

_TAKE_GROWTH = 4
_TIME_IS_UP = "the job's time was up, and it gave an estimate"


class TimedOut(JobCancelled):
    def __init__(self, results: list[bytes]) -> None:
        super().__init__(_TIME_IS_UP)
        self.results = results
        """The results of the partitions that were done."""


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.properties: dict[str, str] = {}


@dataclass(frozen=True)
class Request:
    """An action to carry out."""

    stage: Stage
    partitions: Sequence[int] | None = None
    finish: Callable[[list[Any]], Any] | None = None
    """Merges the results into one value, in which their number no longer shows."""
    rdd: int | None = None
    profiler: bytes | None = None
    seconds: float | None = None
    """After this long, the job is cancelled and raises `TimedOut`."""

    def answer(self, results: Iterable[bytes]) -> Any:
        values = list(map(stored_pickles.loads, results))
        return self.finish(values) if self.finish else values


class Runner:
    def __init__(self, driver: Driver, files: str, max_result_bytes: int | None) -> None:
        self.thread = _ThreadState()
        self.files = files
        """The folder of `SparkFiles`."""
        self.added_files = 0
        """Increase this after adding to that folder, so that executors look for modules afresh."""
        self._driver = driver
        self._max_result_bytes = max_result_bytes
        self._warned: set[str] = set()
        self._reloads = Reloads()

    def answer(self, request: Request) -> Any:
        return request.answer(self.results(request))

    def results(self, request: Request) -> list[bytes]:
        """Return the pickled result of each partition. A `Take` stops once it has enough rows."""
        stage, every = request.stage, range(request.stage.partitions)
        if not isinstance(stage.action, Take):
            wanted = every if request.partitions is None else request.partitions
            return self._run(stage, wanted, request)
        results: list[bytes] = []
        rows = 0
        while rows < stage.action.limit and len(results) < len(every):
            more = every[len(results) : _TAKE_GROWTH * len(results) or 1]
            results += self._run(stage, more, request)
            rows += sum(len(pickle.loads(result)) for result in results[more.start :])
        return results

    def warn_once(self, texts: Iterable[str]) -> None:
        for text in totals(texts):
            if text not in self._warned:
                self._warned.add(text)
                warn(text)

    def _run(self, stage: Stage, partitions: Sequence[int], request: Request) -> list[bytes]:
        environment = self._environment() | {"profiler": request.profiler}
        deadline = math.inf if request.seconds is None else time.monotonic() + request.seconds
        tasks = stage.partitions
        job = self._driver.submit(stage, partitions, dict(self.thread.properties), environment)
        try:
            # A signal may land on another thread, which would not interrupt an endless wait.
            while not job.ended.wait(min(0.1, deadline - time.monotonic())):
                job.waited()
                if time.monotonic() >= deadline:
                    self._driver.post(Cancel(job.id, _TIME_IS_UP))
                    deadline = math.inf
        except BaseException:
            self._driver.post(Cancel(job.id, "the job was interrupted"))
            raise
        verdict, job.verdict = job.verdict, None
        accumulators.merge_updates()
        self.warn_once(job.warnings)
        if isinstance(verdict, Fail) and verdict.error == _TIME_IS_UP:
            raise TimedOut([output.value for _, output in sorted(verdict.results.items())])
        if isinstance(verdict, Fail):
            cause = _cause(verdict)
            raise _error(verdict, job.failed_on, cause) from cause
        assert isinstance(verdict, Finish)
        if stage.partitions != tasks:  # The stage was revised, and ran all of its new tasks.
            partitions = range(stage.partitions)
        return [verdict.results[partition].value for partition in partitions]

    def _environment(self) -> dict[str, Any]:
        try:
            cwd = os.getcwd()
        except FileNotFoundError:
            cwd = os.sep
        return {
            "cwd": cwd,
            "path": [path for path in sys.path if isinstance(path, str)],
            "setup": list(task_setup.locations),
            "reloads": self._reloads.so_far(),
            "files": self.files,
            "added_files": self.added_files,
            "max_result_bytes": self._max_result_bytes,
        }


def _error(failure: Fail, hosts: Sequence[str], cause: BaseException | None) -> JobFailed:
    text: str = failure.error if isinstance(failure.error, str) else failure.error["text"]
    summary, gap, rest = text.partition("\n\n")
    if hosts and (path := _path_that_only_the_driver_has(cause)):
        summary = (
            f"{path} is on the driver's machine, but not on {hosts[-1]}. Every host needs it at "
            "that path: use a shared disk or an object store, or ship it with addFile\n  "
        ) + (summary.partition("\n  ")[2] if isinstance(cause, MissingFileError) else summary)
    where = f"on {' and '.join(hosts)}" if hosts else ""
    if failure.attempts > 1:
        summary += f"\n  the task was tried {failure.attempts} times{where and ', '}{where}"
    elif where:
        summary += f"\n  the task ran {where}"
    return (JobCancelled if failure.cancelled else JobFailed)(summary + gap + rest)


def _path_that_only_the_driver_has(cause: BaseException | None) -> str | None:
    path = None
    if isinstance(cause, MissingFileError):
        path = cause.location
    elif isinstance(cause, FileNotFoundError) and cause.filename2 is None:
        path = cause.filename
    return path if isinstance(path, str) and os.path.exists(path) else None


def _cause(failure: Fail) -> BaseException | None:
    with contextlib.suppress(Exception):  # Not every exception survives pickling.
        cause: BaseException = pickle.loads(failure.error["exception"])
        return cause
    return None
