"""Tells the user what was reused, what that saved, and why the rest was not."""

from __future__ import annotations

import weakref
from collections import Counter, deque

from ..driver import event_listener
from ..serialization import call_site
from .explain import FIRST_RUN, MissExplainer, ThisRun
from .input_key import first_blocker
from .store.store import Store
from .tracked_stage import TrackedStage

_REMEMBERED_JOBS = 100
_MOST_REASONS = 12


class JobOutcome:
    """Counts what one job has reused and computed."""

    def __init__(self, rdd: int | None) -> None:
        self.name = f"{event_listener.action_name()} at {call_site()}"
        self.rdd = rdd
        self.tasks = 0
        self.seconds = 0.0
        """`tasks` and `seconds` count the reused tasks, and the time that they once took."""
        self.tasks_run = 0
        self.blocker: str | None = None
        self.refusals: list[str] = []
        self.codes: set[bytes] = set()
        """The code keys of the stages that have run."""

    def __str__(self) -> str:
        return f"{self.name}: {_savings(self.tasks, self.tasks_run, self.seconds)}"


class ReuseReport:
    def __init__(self, store: Store, application: str) -> None:
        self._store = store
        self._run = ThisRun(application, store.is_empty())
        self._jobs = deque[JobOutcome](maxlen=_REMEMBERED_JOBS)
        self._tasks = self._tasks_run = 0
        self._seconds = 0.0
        self._verdicts: list[bool] = []
        self._reasons = weakref.WeakKeyDictionary[TrackedStage, str]()
        self._names = Counter[str]()
        self._lines: dict[str, str] = {}
        """The report's line for each of the first reasons why a stage had to compute."""

    def add(self, outcome: JobOutcome) -> None:
        self._jobs.append(outcome)
        self._tasks += outcome.tasks
        self._tasks_run += outcome.tasks_run
        self._seconds += outcome.seconds
        _record(None, outcome.tasks, outcome.seconds, outcome.blocker)

    def verified(self, is_right: bool) -> None:
        self._verdicts.append(is_right)

    def stage_ran(self, stage: TrackedStage, outcome: JobOutcome) -> None:
        if stage in self._reasons and not stage.provenance.blocker:
            return
        if stage.action:
            stage.refusals += outcome.refusals
        reason = (stage.action and outcome.blocker) or self._reason(stage, outcome)
        if stage.why_all_rows and reason != FIRST_RUN:
            reason += f", and all its rows are computed since {stage.why_all_rows}"
        outcome.codes.add(stage.identity.code_key)
        self._reasons[stage] = reason
        _record(stage.id, *_reused(stage), reason if _computed(stage) else None)
        line = _stage_line(stage, reason)
        topic = line if stage.savings else reason
        if _computed(stage) and len(self._lines) < _MOST_REASONS and topic not in self._lines:
            name = _name(stage)
            self._names[name] += 1
            number = f", number {self._names[name]}" if self._names[name] > 1 else ""
            self._lines[topic] = f"{name}{number}: {line}"

    def explanation(self, stage: TrackedStage) -> str:
        if stage.action:
            blocker = stage.identity.blocker
            return (
                f"not reused, as {blocker}" if blocker else "the result is looked up by the action"
            )
        return _stage_line(stage, self._reasons.get(stage) or self._reason(stage, None))

    def of(self, rdd: int) -> list[str]:
        """Return a line for each recent job on an RDD."""
        return [str(job) for job in list(self._jobs) if job.rdd == rdd]

    def summary(self) -> list[str]:
        if not self._jobs:
            return []
        lines = [f"minispark: {_savings(self._tasks, self._tasks_run, self._seconds)}"]
        if self._verdicts:
            right, every = sum(self._verdicts), len(self._verdicts)
            lines.append(f"  {right} of {every} stored results were found right")
        else:
            lines += (f"  {line}" for line in self._lines.values())
        if self._store.trouble:
            lines.append(f"  the reuse store had trouble: {self._store.trouble}")
        return lines

    def _reason(self, stage: TrackedStage, job: JobOutcome | None) -> str:
        """With no job, the stage has not run and is not remembered."""
        identity = stage.identity
        if (
            blocker := identity.blocker
            or stage.provenance.blocker
            or first_blocker(identity.all_inputs)
        ):
            return blocker
        comparison = MissExplainer(identity, self._store, self._run, job.codes if job else ())
        if job:
            comparison.remember()
        return comparison.reason(stage)


def _name(stage: TrackedStage) -> str:
    """One line may end several stages, so the name also says what this one reads and writes."""
    reads = [str(scan.source) for scan in stage.scans.values()]
    reads += (_end_of(parent) for parent in stage.upstream.values())
    distinct = list(dict.fromkeys(reads))
    start = " and ".join([*distinct[:2], "more"] if distinct[2:] else distinct)
    return f"the stage at {stage.site} ({start} -> {_end_of(stage)})"


def _end_of(stage: TrackedStage) -> str:
    return (
        "result" if stage.action else event_listener.SINKS.get(type(stage.program.sink), "shuffle")
    )


def _computed(stage: TrackedStage) -> int:
    return sum(not assignment.sources for assignment in stage.assignments)


def _reused(stage: TrackedStage) -> tuple[int, float]:
    """Return how many tasks the store replaces, and the time that they once took."""
    reused = [assignment for assignment in stage.assignments if assignment.sources]
    seconds = sum(source.seconds for assignment in reused for source in assignment.sources)
    return sum(assignment.stands_for for assignment in reused), seconds


def _record(stage: int | None, tasks: int, seconds: float, reason: str | None) -> None:
    """Record an event for the web page. An event with no stage is about the whole job."""
    if job := event_listener.current.get():
        job.reused(stage, tasks, seconds, reason)


def _stage_line(stage: TrackedStage, reason: str) -> str:
    tasks, seconds = _reused(stage)
    if stage.savings:
        return stage.savings
    if not tasks:
        return f"not reused, as {reason}"
    savings = _savings(tasks, _computed(stage), seconds)
    return f"{savings}; the rest not, as {reason}" if _computed(stage) else savings


def _savings(reused: int, computed: int, seconds: float) -> str:
    saved = f", which took {seconds:.2f} s when they ran" if reused else ""
    return f"reused {reused} of {reused + computed} tasks{saved}"
