"""Adds each action to the event log, with its stages and tasks, and keeps none of them alive."""

from __future__ import annotations

import contextlib
import itertools
import sys
import traceback
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

from ..errors import JobCancelled, JobFailed, MinisparkError
from ..events import schema
from ..events.log import EventLog
from ..plan import operators as op
from ..plan.program import ReadSplit, ReadStored
from ..plan.stages import Stage
from ..ports import load
from ..rpc import Message
from ..scheduler import events as m
from ..serialization import call_site, is_ours, is_plumbing, source_line
from ..util.places import with_cells

if TYPE_CHECKING:
    from ..ui.progress import Bars

T = TypeVar("T")

_PATIENCE_SECONDS = 1.0
_MOST_STEPS = 60
_MOST_CHARACTERS = 200
_LONGEST_ERROR = 20_000
SINKS: dict[type, str] = {
    op.Shuffle: "shuffle",
    op.Exchange: "shuffle",
    op.Sort: "sort",
    op.RoundRobin: "repartition",
    op.Cache: "cache",
}
_WORDS = {op.Aggregate: "combine by key", op.Group: "group by key", op.SortWithin: "sort"}

current: ContextVar[JobListener | None] = ContextVar("listener", default=None)


class JobListener:
    """Logs one action. An action may take several of the scheduler's jobs, or with reuse none."""

    def __init__(self, log: EventLog, id: int, shows_progress: bool) -> None:
        self.id = id
        self.began = log.now()
        self.bars: Bars | None = None
        self._log = log
        self._bars_due = self.began + _PATIENCE_SECONDS if shows_progress else None
        self._done: dict[int, int] = {}
        """How many tasks have succeeded, for each stage that has started."""
        self._progress: Mapping[str, tuple[int, int]] = {}
        """The figures for the bars. The driver's thread replaces the whole mapping at once."""
        self._lanes: dict[int, list[object]] = {}
        """The different ways in which each stage's tasks have used the lanes."""

    def reused(self, stage: int | None, tasks: int, seconds: float, reason: str | None) -> None:
        """With no stage, the figures are those of the whole job."""
        self._log.add(
            schema.Reuse(self.id, stage, tasks, round(seconds, 6), reason and with_cells(reason))
        )

    def waited(self) -> None:
        """The user's thread calls this several times a second while tasks run."""
        self._log.flush()
        try:
            if self._bars_due is not None and self._log.now() >= self._bars_due:
                self._bars_due = None
                self.bars = load("minispark.ui.progress:Bars")() if _is_watched() else None
            if self.bars:
                self.bars.show(self._progress)
        except Exception:  # The terminal may have gone, or a TQDM_ variable make no sense.
            self.close_bars()

    def close_bars(self) -> None:
        bars, self.bars = self.bars, None
        if bars:
            bars.close()

    # The rest runs in the driver's thread.

    def task_started(self, attempt: m.Attempt, host: int) -> None:
        stage = attempt.stage.id
        self._done.setdefault(stage, 0)
        now = self._log.now()
        self._log.running[attempt.id] = schema.Task(
            self.id, stage, attempt.partition, attempt.number, attempt.executor, host, now, now,
            "running",
        )  # fmt: skip

    def task_ended(self, attempt: m.Attempt, outcome: schema.TaskOutcome, report: Message) -> None:
        stage = attempt.stage.id
        event = self._log.running.pop(attempt.id)
        event.end, event.outcome = self._log.now(), outcome
        # Each report has its own copies of the names. Interned ones are pickled once for a block.
        event.metrics = {sys.intern(k): n for k, n in report.get("metrics", {}).items() if n}
        if rows := report.get("rows_written"):
            event.metrics["rows_written"] = rows
        for name, seconds in report.get("python_seconds", {}).items():
            event.python_seconds[with_cells(name)] = round(seconds, 3)
        if outcome == "failed":
            event.error = _shortened(with_cells(report.get("text") or _lost(report)))
        elif outcome != "abandoned":
            self._done[stage] += 1
        if (lanes := report.get("lanes")) and lanes not in self._lanes.setdefault(stage, []):
            self._lanes[stage].append(lanes)
            named = {
                with_cells(f): (lane, with_cells(why or "")) for f, (lane, why) in lanes.items()
            }
            self._log.add(schema.Lanes(stage, dict(named)))
        self._log.add(event)

    def count_left(self, open_tasks: Mapping[m.Stage, int]) -> None:
        counts = {
            stage: (done, done + left)
            for stage, left in open_tasks.items()
            if (done := self._done.get(stage.id)) is not None
        }
        self._log.progress[self.id] = {stage.id: count for stage, count in counts.items()}
        if self._bars_due is not None or self.bars:
            self._progress = {f"Stage {s.id} at {s.site}": count for s, count in counts.items()}


class EventListener:
    def __init__(self, log: EventLog, shows_progress: bool) -> None:
        self._log = log
        self._shows_progress = shows_progress
        self._ids = itertools.count(1)
        self._described = weakref.WeakSet[Stage]()

    def record(self, last: Stage, description: str | None, run: Callable[[], T]) -> T:
        """Call `run`, which carries out the action that ends in this stage."""
        listener = self._begin(action_name(), description, self._describe(last))
        token = current.set(listener)
        failure = None
        try:
            return run()
        except BaseException as error:
            failure = error
            if type(error) is JobFailed:
                error.args = (with_cells(str(error)),)
            raise
        finally:
            current.reset(token)
            listener.close_bars()
            self._end(listener, failure)
            del failure  # Its traceback holds this frame.

    def record_refusal(self, description: str | None, error: Exception) -> None:
        """Log an action that could not be planned, as a failed job with no stages."""
        self._end(self._begin(action_name(), description, []), error)

    def _begin(self, action: str, description: str | None, stages: list[int]) -> JobListener:
        listener = JobListener(self._log, next(self._ids), self._shows_progress)
        site = call_site()
        description = description and description[:_MOST_CHARACTERS]
        began, source = listener.began, source_line(site)
        self._log.add(
            schema.Job(listener.id, began, action, site, source, description, tuple(stages))
        )
        return listener

    def _end(self, listener: JobListener, error: BaseException | None) -> None:
        self._log.progress.pop(listener.id, None)
        self._log.add(schema.End(listener.id, self._log.now(), *outcome_of(error)))
        self._log.flush()

    def _describe(self, last: Stage) -> list[int]:
        """Log the new stages. The walk stops at known ones, so a long loop gets no slower."""
        stages = {last.id: last}
        for stage in (pending := [last]):
            if stage not in self._described:
                self._log.add(_stage_event(stage))  # This must precede any job that names it.
                self._described.add(stage)
                for parent in stage.upstream.values():
                    if parent.id not in stages:
                        stages[parent.id] = parent
                        pending.append(parent)
        return sorted(stages)


def _stage_event(stage: Stage) -> schema.Stage:
    steps = [(what, site, source_line(site)) for what, site in _steps(stage)]
    if len(steps) > _MOST_STEPS:
        steps[_MOST_STEPS:] = [(f"and {len(steps) - _MOST_STEPS} more steps", "", "")]
    return schema.Stage(
        stage.id,
        stage.site,
        source_line(stage.site),
        stage.partitions,
        tuple(sorted({parent.id for parent in stage.parents})),
        tuple(steps),
        ends_in=SINKS.get(type(stage.program.sink), "result"),
    )


def _steps(stage: Stage) -> Iterator[tuple[str, str]]:
    for position in stage.program.parents_first():
        operator = stage.program.entries[position][0]
        for kind, site in stage.calls[position]:
            if isinstance(operator, ReadSplit):
                yield f"read {str(stage.scans[position].source)[:_MOST_CHARACTERS]}", site
            elif isinstance(operator, op.Join):
                yield f"{operator.kind} join", site
            elif isinstance(operator, op.Relational):
                yield operator.name[:_MOST_CHARACTERS], site
            elif kind != "asPair" and not isinstance(operator, ReadStored):
                yield kind or _WORDS.get(type(operator)) or type(operator).__name__.lower(), site


def action_name() -> str:
    """Find the name of the method that the user's code called, from this thread's stack."""
    frame = sys._getframe(1)
    while frame.f_back and is_ours(frame.f_back.f_code.co_filename):
        frame = frame.f_back
    return frame.f_code.co_qualname.partition(".<locals>")[0].rpartition(".")[2]


def outcome_of(error: BaseException | None) -> tuple[schema.Outcome, str]:
    if error is None:
        return "succeeded", ""
    if isinstance(error, JobCancelled | KeyboardInterrupt):
        return "cancelled", str(error) or "the job was interrupted"
    if isinstance(error, SystemExit):
        return "cancelled", "the program exited during the job"
    if isinstance(error, JobFailed):
        return "failed", _shortened(str(error))
    # The error was raised in the driver, perhaps by a function that merges the tasks' results.
    described = traceback.TracebackException.from_exception(error)
    described.stack[:] = [frame for frame in described.stack if not is_plumbing(frame.filename)]
    headline = "".join(described.format_exception_only())
    whole = f"{headline}\n{''.join(described.format())}" if described.stack else headline
    if isinstance(error, MinisparkError):
        name = type(error).__qualname__
        whole = whole.replace(f"{type(error).__module__}.{name}", name)
    return "failed", _shortened(with_cells(whole.rstrip()))


def outcome_of_program(error: BaseException | None) -> tuple[schema.Outcome, str]:
    if isinstance(error, KeyboardInterrupt):
        return "cancelled", "the program was interrupted"
    if isinstance(error, JobCancelled):
        return "failed", _shortened(str(error))
    if not isinstance(error, SystemExit):
        return outcome_of(error)
    if error.code is None or isinstance(error.code, int):
        return (
            ("failed", f"it exited with status {error.code:d}") if error.code else outcome_of(None)
        )
    return "failed", _shortened(f"SystemExit: {error.code}")


def _shortened(error: str) -> str:
    """Cut the middle out of a long message, which may quote data of any size."""
    if len(error) <= _LONGEST_ERROR:
        return error
    half = _LONGEST_ERROR // 2
    return f"{error[:half]}\n[{len(error) - 2 * half:,} characters left out]\n{error[-half:]}"


def _lost(report: Message) -> str:
    if report.get("kind") == "lost":
        return f"rows of stage {report['stage']} could not be read: {report['reason']}"
    return "what the reuse store held could not be used, so the stage was computed afresh"


def _is_watched() -> bool:
    """Tell whether stderr is a terminal or a notebook's cell."""
    kernel = sys.modules.get("ipykernel.iostream")
    with contextlib.suppress(Exception):  # It may be closed, None, or the program's own object.
        return bool(kernel and isinstance(sys.stderr, kernel.OutStream)) or sys.stderr.isatty()
    return False
