"""The page's hints on what would make a run faster, each with the seconds that are at stake."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from statistics import median_low
from typing import NamedTuple

from ..compiler.tiering import COMPILE_IS_OFF, FROM_PYTHON, GAVE_UP, SMALL_BUT_SLOW, TOO_SMALL
from ..events import schema
from ..util.format import counted, duration, size
from .labels import headline, sentence, title
from .model import Run, StageRun, rows_of
from .time_breakdown import TimeBreakdown

_MOST_HINTS = 4
_NOTICEABLE_SECONDS = 0.25
_NOTICEABLE_SHARE = 0.1
_LARGE_SHUFFLE_BYTES = 8 << 20
_TINY_TASK_SECONDS = 0.005
_TINY_JOB_SECONDS = 0.02
_MANY = 200
# With these reasons, the cause lies in the input or in the kind of step.
_NOT_ITS_FAULT = (TOO_SMALL, SMALL_BUT_SLOW, GAVE_UP, "its rows", "it is given NumPy arrays")
_COMMON_KEY = (
    "All the rows of a key go to one task, so look for a very common key with countByKey. "
    "Filter it out, combine its values with reduceByKey, or split it with a suffix."
)


class Hint(NamedTuple):
    seconds: float
    finding: str
    remedy: str


def advise(run: Run, spent: TimeBreakdown) -> list[Hint]:
    """Return the most important hints first, and one for each rule, as a loop repeats itself."""
    found = [*_driver(run, spent)]
    for rule in _RUN_RULES:
        found += sorted(rule(run), reverse=True)[:1]
    for stage_rule in _STAGE_RULES:
        by_title = defaultdict[str, list[Hint]](list)
        for stage in run.stages:
            if hint := stage_rule(run, stage):
                by_title[title(stage.outline)].append(hint)
        summed = [max(h)._replace(seconds=sum(x.seconds for x in h)) for h in by_title.values()]
        found += sorted(summed, reverse=True)[:1]
    least = max(_NOTICEABLE_SECONDS, _NOTICEABLE_SHARE * run.seconds)
    hints = sorted((hint for hint in found if hint.seconds >= least), reverse=True)
    return [*_failure(run), *hints][:_MOST_HINTS]


def _failure(run: Run) -> Iterator[Hint]:
    """Report only the last failure, since the program got past any others."""
    remedy = "Mend that first. The details are under Failures."
    if run.own_error:
        yield Hint(run.seconds, f"The program failed: {headline(run.own_error)}", remedy)
        return
    for job in reversed(run.jobs.values()):
        if job.end and job.end.outcome == "failed":
            is_followed = any(other.start.time > job.end.time for other in run.jobs.values())
            if run.ending.outcome == "succeeded" if run.ending else is_followed:
                remedy = "The program went on. The details are under Failures."
            finding = f"{job.start.action} at {job.start.site} failed: {headline(job.end.error)}"
            yield Hint(run.seconds, finding, remedy)
            return


def _driver(run: Run, spent: TimeBreakdown) -> Iterator[Hint]:
    if spent.between_jobs > run.seconds / 2:
        yield Hint(
            spent.between_jobs,
            f"The executors had no job for {duration(spent.between_jobs)}.",
            "If the program was working through collected rows, do that in map or reduce instead.",
        )


def _no_executor(run: Run) -> Iterator[Hint]:
    arrivals = [event.time for event in run.comings_and_goings if isinstance(event, schema.Joined)]
    if run.jobs and not run.forgotten_until and (arrivals or not run.hosts):
        waited = min([*arrivals, run.span[1]]) - run.span[0]
        yield Hint(
            waited * (bool(run.tasks) or not run.reused[0]),
            f"The first job waited {duration(waited)} for an executor.",
            "They take a moment to start, and longer where the cluster has no free core for one.",
        )


def _retries(run: Run) -> Iterator[Hint]:
    survived = {id for id, job in run.jobs.items() if run.outcome_of(job) != "failed"}
    failed = [task for task in run.tasks if task.outcome == "failed" and task.job in survived]
    wasted = sum(task.seconds for task in failed)
    yield Hint(
        wasted,
        f"{counted(len(failed), 'attempt')} failed, which cost {duration(wasted)} of task time.",
        "The causes are under Failures.",
    )


def _reading_again(run: Run) -> Iterator[Hint]:
    readers = defaultdict[tuple[str, str], list[StageRun]](list)
    for stage in run.stages:
        if stage.metrics["input_bytes"] and stage.outline.steps:
            readers[stage.outline.steps[0][:2]].append(stage)
    for (_, site), (first, *later) in readers.items():
        # `take` and `toLocalIterator` read parts, and a loop may read new files at the same line.
        if again := [s for s in later if _read(s) == _read(first) and s.is_whole]:
            yield Hint(
                sum(stage.seconds for stage in again) / 2,
                f"The input at {site} was read {len(again) + 1} times.",
                "Call cache() on the last RDD that those jobs share.",
            )


def _tiny_jobs(run: Run) -> Iterator[Hint]:
    times = [run.end_of(job) - job.start.time for job in run.jobs.values()]
    if len(tiny := [time for time in times if time < _TINY_JOB_SECONDS]) >= _MANY:
        yield Hint(
            sum(tiny),
            f"{len(tiny):,} jobs took less than {duration(_TINY_JOB_SECONDS)} each.",
            "Starting them is most of their cost: do more in each, as with one aggregate by key.",
        )


def _reuse(run: Run) -> Iterator[Hint]:
    if not run.header.reuse:
        if run.metrics["input_bytes"]:
            yield Hint(
                min(2 * _NOTICEABLE_SHARE * run.seconds, run.seconds - 1),
                "Reuse is off.",
                "If this program runs again on the same or growing files, set reuse to a folder, "
                "and it will pay only for new data.",
            )
        return
    for job in run.jobs.values():
        if job.reuse and job.reuse.reason and not job.reuse.reason.endswith("always run"):
            yield Hint(
                run.end_of(job) - job.start.time,
                f"The result of {job.start.action} at {job.start.site} cannot be reused, as "
                f"{job.reuse.reason}.",
                "Until that changes, every run computes it again.",
            )


def _gpu_queue(run: Run) -> Iterator[Hint]:
    waited, turned_away = run.metrics["gpu_wait_us"] / 1e6, run.metrics["gpu_turned_away"]
    full = f", and found it full {counted(turned_away, 'time')}" * bool(turned_away)
    yield Hint(
        waited / max(run.most_executors, 1),
        f"Tasks waited {duration(waited)} in the GPU queue{full}.",
        "The device is the limit. `minispark gpu model` shows what other queue settings would do.",
    )


def _python_lane(run: Run, stage: StageRun) -> Hint | None:
    """Name the function that costs most, with those that it keeps in Python."""
    lanes = run.lanes_of(stage.outline.stage)
    reasons = {name: reason for name, lane, reason in lanes if lane == "python"}
    at_fault = [name for name, why in reasons.items() if not why.startswith(_NOT_ITS_FAULT)]
    times = stage.python_seconds
    if not times:  # A built-in function cannot be sampled, and a log of version 1 has no samples.
        rows = stage.metrics["rows_interpreted"]
        if len(at_fault) != 1 or rows < max(10_000, stage.metrics["rows_compiled"] / 4):
            return None
        cause, remedy = _cause_and_remedy(reasons[at_fault[0]])
        return Hint(stage.seconds * 0.9, f"{at_fault[0]} ran row by row in Python{cause}.", remedy)
    costs, culprit = defaultdict[str, float](float), None
    for name, reason in reasons.items():
        if culprit is None or not reason.startswith(FROM_PYTHON):
            culprit = name
        costs[culprit] += times.get(name, 0.0)
    if not costs:
        return None
    name = max(costs, key=costs.__getitem__)
    cause, remedy = _cause_and_remedy(reasons[name])
    spent = f"took {duration(costs[name])} of CPU time in Python"
    finding = f"{name} {spent}{cause}."
    if times.get(name, 0.0) < 0.9 * costs[name]:
        finding = f"{name} and the functions after it {spent}{cause}."
    in_tasks = max(sum(task.seconds for task in stage.tasks), costs[name], 1e-9)
    return Hint(stage.seconds * costs[name] / in_tasks, finding, remedy)


def _cause_and_remedy(reason: str) -> tuple[str, str]:
    cause, _, remedy = reason.partition("; ")
    if reason == COMPILE_IS_OFF:
        remedy = "leave compile on"
    elif reason.startswith(_NOT_ITS_FAULT):
        remedy = "making that function cheaper would help most"
    remedy = remedy or "written without that, it could take whole columns, often far faster"
    return f", as {cause}" * (reason != TOO_SMALL), f"{sentence(remedy)}."


def _spill(run: Run, stage: StageRun) -> Hint | None:
    if not (spilled := stage.metrics["spilled_bytes"]):
        return None
    most = max(task.metrics.get("spilled_bytes", 0) for task in stage.tasks)
    raise_it = f"Raise executor_memory from {size(run.header.executor_memory)}"
    remedy = f"{raise_it}, or use more partitions."
    if len(stage.done) > 1 and most > 0.8 * spilled and run.is_divided_by_key(stage):
        remedy = f"One task spilled most of that. {_COMMON_KEY}"
    return Hint(stage.seconds, f"{_named(stage)} spilled {size(spilled)} to disk.", remedy)


def _skew(run: Run, stage: StageRun) -> Hint | None:
    slow = stage.straggler or (stage.slowest if run.is_skewed(stage) else None)
    if slow is None:
        return None
    rows, usual = rows_of(slow), median_low(map(rows_of, stage.done))
    remedy = "More partitions would let the other executors share that work."
    if run.is_divided_by_key(stage):
        remedy = _COMMON_KEY
    elif stage.straggler:  # A task reports its rows only when it ends.
        remedy = (
            "It may have more rows than the others, or be held up by one of them. "
            "Its rows are counted when it ends."
        )
    elif rows == 1:
        remedy = "That is the time of a single row, which no partitioning can divide."
    elif rows > 2 * usual:
        remedy = f"It had {rows:,} rows against {usual:,}. Spread them with repartition."
    took = "has been running for" if stage.straggler else "took"
    return Hint(
        slow.seconds - stage.median,
        f"{_named(stage)} is skewed: partition {slow.partition} {took} {duration(slow.seconds)}, "
        f"and the median task {'took ' * bool(stage.straggler)}{duration(stage.median)}.",
        remedy,
    )


def _task_count(run: Run, stage: StageRun) -> Hint | None:
    tasks, executors = len(stage.done), run.most_executors
    if tasks >= max(_MANY, 10 * executors) and stage.median < _TINY_TASK_SECONDS:
        return Hint(
            stage.seconds,
            f"{_named(stage)} has {tasks:,} tasks of about {duration(stage.median)}.",
            "Starting them is most of their cost: use fewer partitions, or coalesce.",
        )
    if stage.is_whole and 0 < 2 * tasks <= executors:
        return Hint(
            stage.seconds * (1 - tasks / executors),
            f"{_named(stage)} has {counted(tasks, 'task')} for {executors} executors.",
            "Give it more partitions, so that none stands idle.",
        )
    return None


def _shuffle(run: Run, stage: StageRun) -> Hint | None:
    written = stage.metrics["shuffle_bytes"]
    if written < max(_LARGE_SHUFFLE_BYTES, stage.metrics["input_bytes"] / 4):
        return None
    readers = run.jobs[stage.tasks[0].job].stages.values()
    is_grouped = any(
        stage.outline.stage in reader.outline.parents and step[0] == "group by key"
        for reader in readers
        for step in reader.outline.steps
    )
    remedy = "Filter rows, and drop the fields that are not needed, before it."
    if is_grouped:
        remedy = "If the groups are only summed up, reduceByKey or aggregateByKey moves far less."
    return Hint(stage.seconds * 0.8, f"{_named(stage)} wrote {size(written)}.", remedy)


def _named(stage: StageRun) -> str:
    return sentence(title(stage.outline))


def _read(stage: StageRun) -> int:
    return stage.metrics["input_bytes"]


_RUN_RULES: list[Callable[[Run], Iterator[Hint]]] = [
    _no_executor, _retries, _reading_again, _tiny_jobs, _reuse, _gpu_queue,
]  # fmt: skip
_STAGE_RULES = [_python_lane, _spill, _skew, _task_count, _shuffle]
