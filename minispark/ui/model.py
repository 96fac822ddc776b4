"""A run, put together from its events. Any of the events may be missing."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median_low
from typing import assert_never

from ..compiler.tiering import TOO_SMALL
from ..events import schema
from .labels import headline

_SKEWED = 2.0
_NOTICEABLE_SECONDS = 0.25
# An executor's first task in the compiled lane has to load NumPy, Arrow and perhaps Numba.
_WARMING_SECONDS = 2.0
_STRAGGLING_SECONDS = 1.0


@dataclass(eq=False)
class StageRun:
    """The part of a stage that one job ran."""

    outline: schema.Stage
    tasks: list[schema.Task] = field(default_factory=list)
    reuse: schema.Reuse | None = None

    @cached_property
    def done(self) -> list[schema.Task]:
        return [task for task in self.tasks if task.outcome == "done"]

    @cached_property
    def metrics(self) -> Counter[str]:
        return totals(self.tasks)

    @cached_property
    def seconds(self) -> float:
        """The time from the start of the first task to the end of the last."""
        first = min((task.start for task in self.tasks), default=0.0)
        return max((task.end for task in self.tasks), default=0.0) - first

    @cached_property
    def median(self) -> float:
        return median_low([task.seconds for task in self.done] or [0.0])

    @cached_property
    def slowest(self) -> schema.Task | None:
        return max(self.done, key=lambda task: task.seconds, default=None)

    @cached_property
    def straggler(self) -> schema.Task | None:
        """A task that is still running, and has taken far longer than those that are done."""
        running = (task for task in self.tasks if task.outcome == "running")
        oldest = max(running, key=lambda task: task.seconds, default=None)
        least = max(_SKEWED * self.median, self.median + _STRAGGLING_SECONDS)
        return oldest if oldest and self.done and oldest.seconds > least else None

    @cached_property
    def python_seconds(self) -> dict[str, float]:
        """The CPU time in each function."""
        total = defaultdict[str, float](float)
        for task in self.tasks:
            for name, seconds in task.python_seconds.items():
                total[name] += seconds
        return dict(total)

    @property
    def is_whole(self) -> bool:
        """True if every partition was computed, which `take` and `lookup` do not do."""
        return len(self.done) >= self.outline.tasks

    @property
    def skew(self) -> float | None:
        """The slowest task's time over the median's."""
        if self.slowest and len(self.done) > 1 and self.median:
            return self.slowest.seconds / self.median
        return None


@dataclass(eq=False)
class JobRun:
    start: schema.Job
    stages: dict[int, StageRun]
    end: schema.End | None = None
    reuse: schema.Reuse | None = None


class Run:
    def __init__(self, header: schema.Header) -> None:
        self.header = header
        self.jobs: dict[int, JobRun] = {}
        self.tasks: list[schema.Task] = []
        self.hosts: dict[int, int] = {}
        """The host of each executor."""
        self.comings_and_goings: list[schema.Joined | schema.Left] = []
        self.latest = 0.0
        self.stop: schema.Stop | None = None
        self.exit: schema.Exit | None = None
        self.is_live = False
        self.progress: Mapping[int, Mapping[int, tuple[int, int]]] = {}
        """By job and stage, the tasks that are done and those that the job needs in all."""
        self.forgotten_until = 0.0
        self.damaged_lines = 0
        self._outlines: dict[int, schema.Stage] = {}
        self._lanes: dict[int, dict[tuple[str, str, str], None]] = {}

    def add(self, event: schema.Event) -> None:
        if self.stop is None:  # The program may go on long after its context.
            self.latest = max(self.latest, getattr(event, "time", 0.0), getattr(event, "end", 0.0))
        match event:
            case schema.Task():
                self.tasks.append(event)
                self.hosts[event.executor] = event.host
                if stage := self._stage(event.job, event.stage):
                    stage.tasks.append(event)
            case schema.Stage():
                self._outlines[event.stage] = event
            case schema.Job():
                self.jobs[event.job] = JobRun(event, {})
                for id in event.stages:
                    self._stage(event.job, id)
            case schema.Lanes():
                found = [(name, lane, why or "") for name, (lane, why) in event.functions.items()]
                self._lanes.setdefault(event.stage, {}).update(dict.fromkeys(found))
            case schema.Reuse():
                whole = self.jobs.get(event.job)
                if part := whole if event.stage is None else self._stage(event.job, event.stage):
                    part.reuse = event
            case schema.End():
                if job := self.jobs.get(event.job):
                    job.end = event
            case schema.Joined():
                self.hosts[event.executor] = event.host
                self.comings_and_goings.append(event)
            case schema.Left():
                self.comings_and_goings.append(event)
            case schema.Stop():
                self.stop = event
            case schema.Exit():
                self.exit = event
            case _:
                assert_never(event)

    # The rest may be used only when every event has been added.

    def begin_at(self, time: float) -> None:
        """Drop the jobs before this time. Their tasks are forgotten, so they would seem idle."""
        self.forgotten_until = time
        if time:
            self.jobs = {id: job for id, job in self.jobs.items() if self.end_of(job) > time}
            self.tasks = [task for task in self.tasks if task.end > time]

    @cached_property
    def stages(self) -> list[StageRun]:
        """The stages of which some task ran."""
        return [stage for job in self.jobs.values() for stage in job.stages.values() if stage.tasks]

    @cached_property
    def metrics(self) -> Counter[str]:
        return totals(self.tasks)

    @cached_property
    def span(self) -> tuple[float, float]:
        """The start of the first job and the end of the last."""
        first = min((job.start.time for job in self.jobs.values()), default=0.0)
        first = max(first, self.forgotten_until)
        return first, max([first, *map(self.end_of, self.jobs.values())])

    @property
    def seconds(self) -> float:
        return self.span[1] - self.span[0]

    @cached_property
    def most_executors(self) -> int:
        """The largest number of executors that were present at one time."""
        joined = {e.executor for e in self.comings_and_goings if isinstance(e, schema.Joined)}
        present = self.hosts.keys() - joined  # The events of their joining have been forgotten.
        most = len(present)
        for event in self.comings_and_goings:
            if isinstance(event, schema.Joined):
                present.add(event.executor)
            else:
                present.discard(event.executor)
            most = max(most, len(present))
        return most

    @cached_property
    def reused(self) -> tuple[int, float]:
        """The number of reused tasks, and the time that they once took."""
        reuses = [job.reuse for job in self.jobs.values() if job.reuse]
        return sum(reuse.tasks for reuse in reuses), sum(reuse.seconds for reuse in reuses)

    @cached_property
    def rows_written(self) -> Counter[int]:
        """The rows that each stage wrote. A partition that was computed twice counts once."""
        written = Counter[int]()
        finished = (task for task in self.tasks if task.outcome in ("done", "reused"))
        for task in {(task.stage, task.partition): task for task in finished}.values():
            written[task.stage] += task.metrics.get("rows_written", 0)
        return written

    @cached_property
    def _warming_up(self) -> dict[int, schema.Task]:
        compiled = (task for task in reversed(self.tasks) if task.metrics.get("rows_compiled"))
        return {task.executor: task for task in compiled}

    @property
    def ending(self) -> schema.Exit | schema.Stop | None:
        return self.exit or self.stop

    @cached_property
    def own_error(self) -> str:
        """The error that ended the program, unless a job has already reported it."""
        if self.ending is None or self.ending.outcome != "failed":
            return ""
        told = {headline(job.end.error) for job in self.jobs.values() if job.end}
        return "" if headline(self.ending.error) in told else self.ending.error

    def lanes_of(self, stage: int) -> list[tuple[str, str, str]]:
        """Return a stage's functions, lanes and reasons. Tasks may differ about a function."""
        lanes = self._lanes.get(stage, {})
        # The first tasks call a stage small, before it has proved slow.
        known = {name for name, lane, why in lanes if lane == "python" and why != TOO_SMALL}
        return [each for each in lanes if each[2] != TOO_SMALL or each[0] not in known]

    def is_divided_by_key(self, stage: StageRun) -> bool:
        parents = filter(None, map(self._outlines.get, stage.outline.parents))
        return any(parent.ends_in in ("shuffle", "sort") for parent in parents)

    def is_skewed(self, stage: StageRun) -> bool:
        """Tell whether one task was much slower, and not just because it loaded libraries."""
        slowest = stage.slowest
        if slowest is None or (stage.skew or 0) < _SKEWED:
            return False
        firsts = {task.executor: task for task in reversed(stage.done)}
        # If another executor was nearly as slow to get going, the cause is not in the rows.
        is_warming = self._warming_up.get(slowest.executor) is slowest or (
            firsts.pop(slowest.executor) is slowest
            and any(2 * task.seconds > slowest.seconds for task in firsts.values())
        )
        least = _WARMING_SECONDS if is_warming else _NOTICEABLE_SECONDS
        return slowest.seconds - stage.median > least

    def end_of(self, job: JobRun) -> float:
        return max(job.end.time if job.end else self.latest, job.start.time)

    def outcome_of(self, job: JobRun) -> str:
        return job.end.outcome if job.end else "running" if self.is_live else "unfinished"

    def _stage(self, job_id: int, id: int) -> StageRun | None:
        job = self.jobs.get(job_id)
        if job and id not in job.stages:
            job.stages[id] = StageRun(self._outlines.get(id) or schema.Stage(id))
        return job.stages[id] if job else None


def rows_of(task: schema.Task) -> int:
    names = "rows_compiled", "rows_interpreted", "rows_written"
    return max(task.metrics.get(name, 0) for name in names)


def totals(tasks: Iterable[schema.Task]) -> Counter[str]:
    total = Counter[str]()
    for task in tasks:
        for name, amount in task.metrics.items():
            total[name] += amount
    return total
