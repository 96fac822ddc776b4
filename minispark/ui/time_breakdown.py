"""Divides a run's time: each moment belongs to the running tasks, to a job, or to the program."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass

from ..util.format import counted, duration, size
from .labels import sentence, title
from .model import Run


@dataclass(frozen=True)
class TimeBreakdown:
    """Seconds of wall-clock time, which add up to the length of the run."""

    stages: list[tuple[str, float]]
    """The seconds of each stage's title, the longest first."""
    in_jobs: float
    """The seconds during which a job had no task running."""
    between_jobs: float


def spending(run: Run) -> TimeBreakdown:
    changes: list[tuple[float, int, str]] = []
    for job in run.jobs.values():
        end = run.end_of(job)
        changes += [(job.start.time, 1, ""), (end, -1, "")]
        for stage in job.stages.values():
            name = title(stage.outline)
            for task in stage.tasks:
                if task.start < (until := min(task.end, end)):
                    changes += [(task.start, 1, name), (until, -1, name)]
    seconds = defaultdict[str, float](float)
    running, jobs, in_jobs, between, before = Counter[str](), 0, 0.0, 0.0, run.span[0]
    for time, change, name in sorted(changes):
        passed, before = max(time - before, 0.0), max(time, before)
        if running:
            for each, tasks in running.items():
                seconds[each] += passed * tasks / running.total()
        elif jobs > 0:
            in_jobs += passed
        else:
            between += passed
        if not name:
            jobs += change
        elif running[name] + change:
            running[name] += change
        else:
            del running[name]
    return TimeBreakdown(sorted(seconds.items(), key=lambda item: -item[1]), in_jobs, between)


def account(run: Run, spent: TimeBreakdown) -> str:
    if not run.jobs:
        return "No job has run yet." if run.is_live else "No job ran."
    is_going = any(run.outcome_of(job) == "running" for job in run.jobs.values())
    jobs, time = counted(len(run.jobs), "job"), duration(run.seconds)
    said = [f"So far, {jobs} in {time}." if is_going else f"{jobs} took {time}."]
    parts = [(seconds, f"to {name}") for name, seconds in spent.stages[:2]]
    chores = "checking the reuse store" if run.header.reuse else "starting tasks"
    parts.append((spent.in_jobs, f"to {chores} and waiting"))
    parts.append((spent.between_jobs, "to the program itself, between jobs"))
    (most, first), (next_most, second) = sorted(parts, reverse=True)[:2]
    if run.seconds > 0:
        also = f", and {next_most / run.seconds:.0%} {second}" * (next_most >= run.seconds / 10)
        said.append(f"Of that, {most / run.seconds:.0%} went {first}{also}.")
    if run.metrics["shuffle_bytes"] >= 1 << 20:
        said.append(f"Shuffles wrote {size(run.metrics['shuffle_bytes'])}.")
    tasks, saved = run.reused
    if tasks:
        reused = f"reuse stood in for {counted(tasks, 'task')}"
        said.append(f"{sentence(reused)}, which took {duration(saved)} when they ran.")
    return " ".join(said)
