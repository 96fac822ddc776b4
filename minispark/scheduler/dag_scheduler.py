"""The DAG scheduler: events in, commands out.

Each job has its `PendingTasks`: those between what is stored and its results. A success removes
one. Any loss rebuilds them from the `MapOutputTracker`, so recovery is the same walk as the first
run.
"""

from __future__ import annotations

import itertools
import math
from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, assert_never

from ..errors import too_large_a_result
from ..settings import Speculation
from . import events as m
from .events import Task
from .host_health import HostHealth
from .output_tracker import MapOutputTracker
from .pending_tasks import PendingTasks
from .placement import Placement

ATTEMPTS_AFTER_LOSS = 4
_OUTDATED = (
    "lost data was recomputed and came out differently, so the rows already delivered no longer "
    "fit with the rest; run the action again"
)


@dataclass(frozen=True)
class Policy:
    slots: int
    """The number of executors when none has been lost."""
    attempts: int = 1
    """The number of times that a task may raise."""
    max_result_bytes: int | None = None
    speculation: Speculation | None = None
    locality_wait: float = 0.0
    """The seconds for which an executor stays idle before it takes tasks whose input is elsewhere.
    """
    exclusion_seconds: float = 0.0
    """For how long a host that keeps failing gets no tasks, the first time. 0 means never."""


@dataclass(eq=False)
class ActiveJob:
    id: int
    stage: m.Stage
    partitions: Sequence[int]
    pending: PendingTasks = field(init=False)
    results: dict[int, m.Output] = field(default_factory=dict)
    result_bytes: int = 0
    running: int = 0
    failures: Counter[tuple[str, m.Stage, int]] = field(default_factory=Counter)
    durations: defaultdict[m.Stage, list[float]] = field(default_factory=lambda: defaultdict(list))


class Scheduler:
    def __init__(self, policy: Policy) -> None:
        self.tracker = MapOutputTracker()
        self.jobs: dict[int, ActiveJob] = {}
        self.attempts: dict[int, m.Attempt] = {}
        self._policy = policy
        self._health = HostHealth(policy.exclusion_seconds)
        self._placement = Placement(self.tracker, self._health, policy.locality_wait, policy.slots)
        self._idle = self._placement.idle
        self._running: dict[Task, list[m.Attempt]] = {}
        self._attempt_ids = itertools.count()
        self._commands: list[m.Command] = []
        self._now = 0.0

    def handle(self, event: m.Event, now: float) -> list[m.Command]:
        self._now = now
        self._health.expire(now)
        match event:
            case m.Succeeded():
                self._succeeded(event)
            case m.Submit():
                self._submit(ActiveJob(event.job, event.stage, event.partitions))
            case m.Cancel():
                if job := self.jobs.get(event.job):
                    self._end(
                        job, m.Fail(job.id, event.reason, cancelled=True, results=job.results)
                    )
            case m.ExecutorUp():
                self._placement.add(event.executor, event.host)
            case m.ExecutorDown():
                self._executor_down(event)
            case m.Retire():
                self._placement.remove(event.executor)
            case m.HostDown():
                self._health.forget(event.host)
                self._lose(self.tracker.stored_on(event.host))
            case m.HostsAvailable():
                self._placement.hosts_available = event.count
            case m.Resize():
                self._placement.slots = event.slots
            case m.FailAll():
                for job in list(self.jobs.values()):
                    self._end(job, m.Fail(job.id, event.reason))
            case m.ResultGrew():
                self._result_grew(self.attempts[event.attempt], event.size)
            case m.Raised():
                if attempt := self._close(event.attempt):
                    limit = self._policy.attempts if event.retry else 1
                    self._failed(attempt, "raised", limit, event.error)
            case m.InputLost():
                self._input_lost(event)
            case m.Unreachable():
                self._unreachable(event)
            case m.Stranded():
                if (attempt := self.attempts.get(event.attempt)) and not attempt.abandoned:
                    self._move(attempt)
            case m.Revised():
                if attempt := self._close(event.attempt):
                    self._start_again(attempt.stage)
            case m.Hold():
                self.tracker.hold(event.stage)
            case m.Release():
                self.tracker.release(event.stage)
                self._discard_unheld()
            case m.Tick():
                pass
            case _:
                assert_never(event)
        self._launch_ready()
        if isinstance(event, m.Tick | m.Resize):
            self._refuse_wide_barriers()
        if isinstance(event, m.Tick) and self._policy.speculation:
            self._speculate(self._policy.speculation)
        commands, self._commands = self._commands, []
        return commands

    def executors_wanted(self) -> tuple[int, int]:
        """Return how many executors could be busy now, and how many a barrier stage needs."""
        jobs = self.jobs.values()
        gangs = [s.partitions for job in jobs for s in job.pending.open_tasks if s.barrier]
        ready = sum(len(job.pending.ready) for job in jobs)
        unusable = self._placement.idle_on(self.unwanted_hosts()) if ready else 0
        spare = bool(jobs and self._policy.speculation)
        return len(self.attempts) + ready + unusable + spare, max(gangs, default=1)

    def unwanted_hosts(self) -> frozenset[int]:
        """Return the hosts on which a new executor would get no task now."""
        return self._placement.unwanted_hosts(self._now)

    # Jobs

    def _submit(self, job: ActiveJob) -> None:
        self.jobs[job.id] = job
        self._plan(job)
        if refusal := self._too_wide(job):
            self._end(job, m.Fail(job.id, refusal))
        elif self.tracker[job.stage].has_outdated_results:
            self._end(job, m.Fail(job.id, _OUTDATED))
        elif not job.partitions:
            self._end(job, m.Finish(job.id, {}))

    def _too_wide(self, job: ActiveJob) -> str | None:
        for stage in job.pending.open_tasks:
            if stage.barrier and stage.partitions > self._placement.slots:
                return (
                    f"a barrier stage needs {stage.partitions} executors at once, and there are "
                    f"{self._placement.slots}; repartition it, or start the context with more cores"
                )
        return None

    def _refuse_wide_barriers(self) -> None:
        """The cluster may have shrunk since a job began, or a lost stage may be needed again."""
        for job in list(self.jobs.values()):
            if refusal := self._too_wide(job):
                self._end(job, m.Fail(job.id, refusal))
                self._launch_ready()

    def _plan(self, job: ActiveJob) -> None:
        def is_done(stage: m.Stage, partition: int | None) -> bool:
            if stage is job.stage:
                return partition in job.results
            return self.tracker.has(stage, partition)

        job.pending = PendingTasks(((job.stage, p) for p in job.partitions), is_done)

    def _replan(self) -> None:
        for job in self.jobs.values():
            self._plan(job)

    def _end(self, job: ActiveJob, verdict: m.Finish | m.Fail) -> None:
        del self.jobs[job.id]
        for stage in job.pending.open_tasks:
            if not any(stage in other.pending.open_tasks for other in self.jobs.values()):
                self._accumulate(stage)
        for task in list(self._running):
            if task in self._running and not self._jobs_wanting(task):
                self._undo(task)
        self._discard_unheld()
        self._health.job_ended(job.id, isinstance(verdict, m.Fail), self._jobs_wanting)
        self._commands.append(verdict)

    def _jobs_wanting(self, task: Task) -> list[ActiveJob]:
        return [job for job in self.jobs.values() if task in job.pending]

    # Launching

    def _launch_ready(self) -> None:
        """The job with the fewest running tasks goes first, so that none starves."""
        while self._idle:
            for job in sorted(self.jobs.values(), key=lambda job: job.running):
                if gang := self._next_tasks(job):
                    hosts = self._placement.hosts_for(gang, self._now)
                    if len(gang) > self._placement.idle_on(hosts):
                        return  # Keep the executors free until a barrier stage has enough.
                    peers: list[int] = []
                    for task in gang:
                        job.pending.ready.pop(task, None)
                        self._launch(job, task, hosts, peers)
                    break
            else:
                return

    def _next_tasks(self, job: ActiveJob) -> list[Task]:
        started, chosen = [], list[Task]()
        for task in job.pending.ready:
            stage = task[0]
            if task in self._running:
                started.append(task)
            elif not stage.barrier:
                best = self._placement.choose(job.pending, task, self._is_running, self._now)
                chosen = [best] if best else []
                break
            else:
                gang = [(stage, partition) for partition in range(stage.partitions)]
                if all(map(job.pending.can_start, gang)):
                    chosen = gang
                    break
        for task in started:
            del job.pending.ready[task]
        return chosen

    def _is_running(self, task: Task) -> bool:
        return task in self._running

    def _launch(self, job: ActiveJob, task: Task, hosts: Collection[int], peers: list[int]) -> None:
        stage, partition = task
        executor, host = self._placement.take(task, hosts)
        peers.append(host)
        launches = self.tracker[stage].launches
        self.tracker.note_reads(stage, partition)
        attempt = m.Attempt(
            next(self._attempt_ids), job.id, *task, launches[partition], executor, self._now, host
        )
        attempt.peers = peers
        launches[partition] += 1
        job.running += 1
        self.attempts[attempt.id] = attempt
        self._running.setdefault(task, []).append(attempt)
        self._commands.append(m.Launch(attempt))

    def _speculate(self, rule: Speculation) -> None:
        for job, task in list(self._stragglers(rule)):
            if self._placement.idle_on(hosts := self._placement.hosts_for([task], self._now)):
                self._launch(job, task, hosts, [])

    def _stragglers(self, rule: Speculation) -> Iterator[tuple[ActiveJob, Task]]:
        for task, (attempt, *copies) in self._running.items():
            job = next((job for job in self.jobs.values() if job.pending.can_start(task)), None)
            if job is None or copies or attempt.stage.barrier:
                continue
            times = job.durations[attempt.stage]
            tasks = len(times) + job.pending.open_tasks[attempt.stage]
            if len(times) >= max(1, int(rule.quantile * tasks)):
                limit = max(rule.min_seconds, rule.multiplier * times[len(times) // 2])
                if self._now - attempt.started > limit:
                    yield job, task

    # Attempts that end

    def _close(self, attempt_id: int) -> m.Attempt | None:
        """Mark an attempt as ended, and return it unless it is no longer wanted."""
        attempt = self.attempts.pop(attempt_id, None)
        if attempt is None:
            return None
        self._placement.free(attempt.executor)
        if job := self.jobs.get(attempt.job):
            job.running -= 1
        if attempt.abandoned:
            return None
        task = attempt.stage, attempt.partition
        self._running[task].remove(attempt)
        if not self._running[task]:
            del self._running[task]
        return attempt

    def _abandon(self, task: Task) -> None:
        for attempt in self._running.pop(task, ()):
            attempt.abandoned = True
            self._commands.append(m.Abandon(attempt))

    def _succeeded(self, event: m.Succeeded) -> None:
        attempt = self._close(event.attempt)
        if attempt is None:
            self._commands.append(m.Discard([event.output]))
            return
        task = stage, partition = attempt.stage, attempt.partition
        jobs = self._jobs_wanting(task)
        if not jobs:
            self._commands.append(m.Discard([event.output]))
            self._undo(task)
            return
        self._abandon(task)
        self._commands += self._health.succeeded(attempt, self._placement.host_count, self._now)
        record = self.tracker[stage]
        if event.updates is not None and partition not in record.counted:
            record.uncounted[partition] = event.updates
        for job in jobs:
            job.pending.complete(task)
            insort(job.durations[stage], self._now - attempt.started)
        # A stage with parents may yet be rolled back, and its tasks may then get other rows.
        is_final = not stage.parents and not stage.is_provisional
        if is_final or any(stage not in job.pending.open_tasks for job in jobs):
            self._accumulate(stage)
        if jobs[0].stage is stage:
            for job in jobs:
                job.results[partition] = event.output
                job.result_bytes += event.output.size
            for job in jobs:
                self._check_results(job)
        else:
            self._roll_back(self.tracker.store(stage, partition, event.output))
            if self.tracker.has(stage, None):
                self._commands.append(m.StageStored(stage))

    def _result_grew(self, attempt: m.Attempt, size: int) -> None:
        attempt.result_bytes += size
        limit = self._policy.max_result_bytes
        for job in self._jobs_wanting((attempt.stage, attempt.partition)):
            # Of a task's speculative copies, only one will count.
            running = (copies for task, copies in self._running.items() if task[0] is job.stage)
            arriving = sum(max(each.result_bytes for each in copies) for copies in running)
            if limit is not None and job.result_bytes + arriving > limit:
                self._end(job, m.Fail(job.id, too_large_a_result(limit)))

    def _check_results(self, job: ActiveJob) -> None:
        limit = self._policy.max_result_bytes
        if limit is not None and job.result_bytes > limit:
            self._end(job, m.Fail(job.id, too_large_a_result(limit)))
        elif job.stage not in job.pending.open_tasks:
            self.tracker[job.stage].delivered.update(job.results)
            self._end(job, m.Finish(job.id, job.results))

    def _accumulate(self, stage: m.Stage) -> None:
        record = self.tracker[stage]
        self._commands += (m.Accumulate(updates) for _, updates in sorted(record.uncounted.items()))
        record.counted.update(record.uncounted)
        record.uncounted.clear()

    def _roll_back(self, outdated: list[Task]) -> None:
        """Discard the output of these tasks, because their input has changed."""
        if not outdated:
            return
        for task in outdated:
            self._undo(task)
            for job in self.jobs.values():
                if job.stage is task[0] and task[1] in job.results:
                    job.result_bytes -= job.results.pop(task[1]).size
        self._replan()
        for job in [
            job for job in self.jobs.values() if self.tracker[job.stage].has_outdated_results
        ]:
            self._end(job, m.Fail(job.id, _OUTDATED))

    def _undo(self, task: Task) -> None:
        """End a task's attempts and drop its output. In a barrier stage, do so for every task."""
        stage, partition = task
        if stage.barrier:
            for member in range(stage.partitions):
                self._abandon((stage, member))
            self.tracker[stage].uncounted.clear()
            self._discard(stage)
        else:
            self._abandon(task)
            self._discard(stage, partition)

    def _discard(self, stage: m.Stage, partition: int | None = None) -> None:
        if outputs := self.tracker.drop(stage, partition):
            self._commands.append(m.Discard(outputs))

    def _executor_down(self, event: m.ExecutorDown) -> None:
        was_retired = event.executor not in self._placement
        self._placement.remove(event.executor)
        for attempt in [a for a in self.attempts.values() if a.executor == event.executor]:
            if not self._close(attempt.id):
                continue
            if was_retired:
                self._retry(attempt)
            else:
                message = (
                    f"the executor running partition {attempt.partition} of the stage at "
                    f"{attempt.stage.site} {event.cause}"
                )
                self._failed(attempt, "died", ATTEMPTS_AFTER_LOSS, message)

    def _failed(self, attempt: m.Attempt, how: str, limit: int, error: Any) -> None:
        self._health.failed(attempt, error, self._now)
        self._count_failure(how, (attempt.stage, attempt.partition), limit, error)
        self._retry(attempt)

    def _count_failure(self, how: str, task: Task, limit: int, error: Any) -> None:
        for job in self._jobs_wanting(task):
            job.failures[how, *task] += 1
            if job.failures[how, *task] >= limit:
                hosts = self._health.failed_on(task)
                self._end(job, m.Fail(job.id, error, attempts=limit, hosts=hosts))

    def _retry(self, attempt: m.Attempt) -> None:
        task = attempt.stage, attempt.partition
        if attempt.stage.barrier:
            self._undo(task)
            self._replan()
            return
        for job in self.jobs.values():
            if job.pending.can_start(task):
                job.pending.make_ready(task)

    def _move(self, attempt: m.Attempt) -> None:
        self._abandon((attempt.stage, attempt.partition))
        self._retry(attempt)

    def _lose(self, outputs: Sequence[Task]) -> None:
        for task in outputs:
            self._undo(task)
        self._replan()

    def _input_lost(self, event: m.InputLost) -> None:
        attempt, lost = self._close(event.attempt), list(event.also_lost)
        if self.tracker[event.stage].outputs.get(event.partition) == event.output:
            lost = list(dict.fromkeys([(event.stage, event.partition), *lost]))
        if lost:
            self._lose(lost)
        for stage, partition in lost:
            message = (
                f"partition {partition} of the stage at {stage.site} was lost each time that it "
                f"was computed ({event.reason}); check the disk that holds local_dir"
            )
            if self._jobs_wanting((stage, partition)):
                self._health.avoid((stage, partition), event.output.host, -math.inf)
                self._count_failure("lost", (stage, partition), ATTEMPTS_AFTER_LOSS, message)
        if attempt:
            self._retry(attempt)

    def _unreachable(self, event: m.Unreachable) -> None:
        if (attempt := self._close(event.attempt)) is None:
            return
        task = attempt.stage, attempt.partition
        if not event.has_restarted:
            if news := self._health.blame(attempt.host, event.host, self._now):
                self._commands.append(news)
                # What its running tasks write would be out of reach too, and it may be dead.
                for other in [a for a in self.attempts.values() if a.host == news.host]:
                    if not other.abandoned:
                        self._move(other)
            # Unless the task can move to a host that may do better, the blocks have to.
            if attempt.host in self._placement.hosts_for([], self._now) or attempt.stage.barrier:
                self._lose(self.tracker.stored_on(event.host))
        self._count_failure("unreachable", task, ATTEMPTS_AFTER_LOSS, event.reason)
        self._retry(attempt)

    def _start_again(self, stage: m.Stage) -> None:
        for task in [task for task in self._running if task[0] is stage]:
            self._abandon(task)
        self._discard(stage)
        self.tracker[stage].uncounted.clear()
        ending = [job for job in self.jobs.values() if job.stage is stage]
        for job in ending:
            job.partitions, job.results, job.result_bytes = range(stage.partitions), {}, 0
        self._replan()
        for job in ending:
            self._check_results(job)

    def _discard_unheld(self) -> None:
        if unheld := self.tracker.unheld():
            open_stages = [s for job in self.jobs.values() for s in job.pending.open_tasks]
            open_stages += (stage for stage, _ in self._running)
            in_use = {*open_stages, *(parent for s in open_stages for parent in s.parents)}
            for stage in unheld:
                if stage not in in_use:
                    self._discard(stage)
