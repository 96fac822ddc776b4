"""Turns a run into the plain data that the page's scripts show."""

from __future__ import annotations

from collections import Counter
from typing import Any

from ..events.schema import Task
from ..util.format import counted
from .hints import advise
from .labels import headline, title
from .model import JobRun, Run, StageRun, rows_of
from .time_breakdown import account, spending

Data = dict[str, Any]

_MOST_FAILURES = 50
_FAILED = ("failed", "cancelled")


def view(run: Run) -> Data:
    spent, header = spending(run), run.header
    stages = [stage for job in run.jobs.values() for stage in job.stages.values()]
    outlines = {stage.outline.stage: stage.outline for stage in stages}
    failures = _failures(run)
    first_run: dict[int, int] = {}
    for stage in run.stages:
        first_run.setdefault(stage.outline.stage, stage.tasks[0].job)
    return {
        "name": header.name,
        "master": header.master,
        "version": header.minispark,
        "started": header.started,
        "reusing": header.reuse,
        "live": run.is_live,
        "state": _state(run),
        "notices": _notices(run),
        "span": run.span,
        "account": account(run, spent),
        "spent": {"stages": spent.stages, "inJobs": spent.in_jobs, "between": spent.between_jobs},
        "hints": [(hint.finding, hint.remedy) for hint in advise(run, spent)],
        "metrics": run.metrics,
        "outcomes": Counter(task.outcome for task in run.tasks),
        "reused": run.reused,
        "executors": sorted((host, executor) for executor, host in run.hosts.items()),
        "mostExecutors": run.most_executors,
        "outlines": {
            id: {
                "title": title(outline),
                "site": outline.site,
                "source": outline.source,
                "tasks": outline.tasks,
                "parents": outline.parents,
                "steps": outline.steps,
                "endsIn": outline.ends_in,
                "lanes": run.lanes_of(id),
            }
            for id, outline in outlines.items()
        },
        "jobs": [_job(run, job, first_run) for job in run.jobs.values()],
        "tasks": [
            (t.executor, t.start, t.end, t.outcome, t.stage, t.partition, rows_of(t))
            for t in run.tasks
        ],
        "failures": failures[:_MOST_FAILURES],
        "moreFailures": len(failures[_MOST_FAILURES:]),
    }


def _state(run: Run) -> str:
    """A run that has ended has the program's outcome, whatever became of its jobs."""
    if run.is_live:
        return "running" if "running" in map(run.outcome_of, run.jobs.values()) else "idle"
    if run.ending is None:
        return "unfinished"
    return "exited" if run.ending.outcome == "unknown" else run.ending.outcome


def _notices(run: Run) -> list[str]:
    notices = []
    if not (run.is_live or run.stop):
        notices.append("The log ends before the run did: it is still going, or it was cut short.")
    failed = sum(run.outcome_of(job) == "failed" for job in run.jobs.values())
    if failed and _state(run) == "succeeded":
        notices.append(f"{counted(failed, 'job')} failed, and the program went on.")
    if _state(run) == "exited":
        notices.append(
            "The program ended with SystemExit, and its status is not known. "
            "It is always known under minispark submit, and from Python 3.12 on."
        )
    if run.damaged_lines:
        notices.append(f"{counted(run.damaged_lines, 'line')} of the log could not be read.")
    if run.forgotten_until:
        notices.append("The earliest tasks or jobs are no longer shown. An event log keeps all.")
    return notices


def _job(run: Run, job: JobRun, first_run: dict[int, int]) -> Data:
    start = job.start
    return {
        "id": start.job,
        "action": start.action,
        "site": start.site,
        "source": start.source,
        "description": start.description,
        "start": start.time,
        "end": run.end_of(job),
        "outcome": run.outcome_of(job),
        "reuse": _reuse(job),
        "stages": [
            _stage(run, job, stage, _stage_state(run, job, stage, first_run.get(id)))
            for id, stage in sorted(job.stages.items())
        ],
    }


def _stage(run: Run, job: JobRun, stage: StageRun, state: str) -> Data:
    parents = stage.outline.parents if stage.is_whole else ()
    return {
        "id": stage.outline.stage,
        "state": state,
        "outcomes": Counter(task.outcome for task in stage.tasks),
        "seconds": round(stage.seconds, 6),
        "median": round(stage.median, 6),
        "slowest": round(stage.slowest.seconds, 6) if stage.slowest else 0,
        "slowestPartition": stage.slowest and stage.slowest.partition,
        "progress": _progress(run, job, stage) if state == "running" else None,
        "straggler": stage.straggler and _straggler(stage.straggler),
        "pythonSeconds": list(stage.python_seconds.items()),
        "skew": stage.skew and round(stage.skew, 2),
        "isSkewed": run.is_skewed(stage),
        "rowsRead": sum(run.rows_written[parent] for parent in parents),
        "metrics": stage.metrics,
        "reuse": _reuse(stage),
    }


def _progress(run: Run, job: JobRun, stage: StageRun) -> tuple[int, int]:
    """The scheduler's own count allows for reuse and for `take`, but comes only with its tick."""
    counted_here = len(stage.done), max(stage.outline.tasks, len(stage.done))
    return run.progress.get(job.start.job, {}).get(stage.outline.stage, counted_here)


def _straggler(task: Task) -> Data:
    return {"partition": task.partition, "executor": task.executor, "seconds": task.seconds}


def _stage_state(run: Run, job: JobRun, stage: StageRun, first_run: int | None) -> str:
    outcome, outcomes = run.outcome_of(job), {task.outcome for task in stage.tasks}
    if "running" in outcomes:
        return "running"
    if not outcomes:
        if (
            first_run is not None
            and first_run < job.start.job
            and stage.outline.ends_in != "result"
        ):
            return "kept"
        if job.reuse and job.reuse.tasks:
            return "reused"
        return "waiting" if outcome == "running" else "not run"
    if outcomes == {"reused"}:
        return "reused"
    finished = {task.partition for task in stage.tasks if task.outcome in ("done", "reused")}
    if outcome == "succeeded" or len(finished) >= stage.outline.tasks:
        return "done"
    if outcome == "failed" and "failed" in outcomes:
        return "failed"
    return "running" if outcome == "running" else "done" if stage.reuse else "unfinished"


def _reuse(part: JobRun | StageRun) -> Data | None:
    if reuse := part.reuse:
        return {"tasks": reuse.tasks, "seconds": reuse.seconds, "reason": reuse.reason}
    return None


def _failures(run: Run) -> list[Data]:
    """List the failures of the program, of its jobs, and of attempts, with like ones merged."""
    failures: list[Data] = []
    if run.own_error:
        failures.append({"what": "The program failed", "text": run.own_error, "ended": True})
    told = set()
    for id, job in reversed(run.jobs.items()):
        if job.end and job.end.outcome in _FAILED:
            verb = "failed" if job.end.outcome == "failed" else "was cancelled"
            what = f"Job {id}, {job.start.action} at {job.start.site}, {verb}"
            failures.append({"what": what, "text": job.end.error, "ended": True})
            told.add((id, headline(job.end.error)))
    alike: dict[tuple[int, int, str], list[str]] = {}
    for task in run.tasks:
        if task.outcome == "failed" and (task.job, first := headline(task.error)) not in told:
            alike.setdefault((task.job, task.stage, first), []).append(task.error)
    for (id, stage, _), errors in alike.items():
        what = f"{counted(len(errors), 'attempt')} failed in stage {stage} of job {id}"
        failures.append({"what": what, "text": errors[0], "ended": False})
    return failures
