"""Carries out the scheduler's commands on the executors, and turns their reports into events."""

from __future__ import annotations

import contextlib
import selectors
import sys
import time
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any

from .. import accumulators, ports
from ..errors import MinisparkError
from ..events import schema
from ..plan.stages import Stage
from ..rpc import Message, encode
from ..scheduler import events as m
from ..scheduler.dag_scheduler import Policy, Scheduler
from .barriers import Barriers
from .event_listener import JobListener
from .executor_connection import ExecutorConnection
from .hosts import Hosts
from .jobs import History, StageProgress
from .leases import Leases
from .task_encoder import TaskEncoder, file_name

METRICS = (
    "tasks_run", "tasks_reused", "tasks_failed", "input_bytes", "rows_compiled",
    "rows_interpreted", "shuffle_bytes", "transport_bytes", "spilled_bytes",
)  # fmt: skip
_QUIET_STALL_SECONDS = 5.0


class Dispatcher:
    """Only the driver's thread may call its methods."""

    def __init__(self, backend: ports.Backend, policy: Policy, leases: Leases) -> None:
        self.metrics = Counter(dict.fromkeys(METRICS, 0))
        self.history = History()
        self.connections: dict[int, ExecutorConnection] = {}
        self.hosts = Hosts(self._show)
        self.addresses = self.hosts.addresses
        self._log = self.history.event_log
        self._backend = backend
        self._leases = leases
        self.scheduler = Scheduler(policy)
        self._encoder = TaskEncoder(self.scheduler.tracker, self.addresses)
        self._barriers = Barriers()
        self._preloads: dict[str, bytes] = {}
        self._listeners: dict[int, JobListener] = {}
        """These are kept by attempt, since an attempt may outlast its job."""

    @property
    def is_busy(self) -> bool:
        return bool(self.scheduler.attempts or self.scheduler.jobs)

    def add_executor(
        self, started: ports.ExecutorStarted, selector: selectors.BaseSelector
    ) -> None:
        self.connections[started.executor] = ExecutorConnection(started, selector, self._on_message)
        for message in self._preloads.values():
            self.connections[started.executor].send(message)
        self._log.add(schema.Joined(self._log.now(), started.executor, started.host))
        self.handle(m.ExecutorUp(started.executor, started.host))

    def remove_executor(self, executor: int, cause: str) -> None:
        if connection := self.connections.pop(executor, None):
            connection.close()
            self._release(connection, False, {"text": f"executor {executor} {cause}"})
            self._log.add(schema.Left(self._log.now(), executor, cause))
            self.handle(m.ExecutorDown(executor, cause))

    def tick(self) -> None:
        for executor, connection in list(self.connections.items()):
            if reason := connection.reason_to_kill():
                self._backend.kill(executor)
                # The executor gets no more work, even if its task reports before it dies.
                self.remove_executor(executor, reason)
            elif connection.stall and connection.attempt and not connection.attempt.abandoned:
                self._check_stall(connection.attempt, *connection.stall)
        self.handle(m.Tick())
        for job in self.scheduler.jobs.values():
            if listener := self.history.jobs[job.id].listener:
                listener.count_left(job.pending.open_tasks)

    def _check_stall(self, attempt: m.Attempt, awaited: Message, since: float) -> None:
        host, seconds = awaited["host"], time.monotonic() - since
        if not self._is_stored(attempt, awaited) or self.hosts.has_restarted(host, attempt.started):
            self.handle(m.Stranded(attempt.id))
        elif seconds >= _QUIET_STALL_SECONDS:
            self.hosts.say_stalled(attempt.host, host, seconds)

    def _is_stored(self, attempt: m.Attempt, file: Message) -> bool:
        stage, partition, output = _input_of(attempt, file)
        return self.scheduler.tracker[stage].outputs.get(partition) == output

    def preload(self, module: str) -> None:
        """Have every executor, also a later one, import a module that its tasks will need."""
        if module not in self._preloads:
            self._preloads[module] = message = encode({"kind": "preload", "module": module})
            for connection in self.connections.values():
                connection.send(message)

    def evict(self, broadcast: int) -> None:
        for connection in self.connections.values():
            if broadcast in connection.broadcasts:
                connection.broadcasts.remove(broadcast)
                connection.send(encode({"kind": "evict", "id": broadcast}))

    def handle(self, event: m.Event) -> None:
        events = deque([event])
        while events:
            for command in self.scheduler.handle(events.popleft(), time.monotonic()):
                match command:
                    case m.Launch(attempt):
                        events += self._launch(attempt)
                    case m.Abandon(attempt):
                        self.connections[attempt.executor].abandon(attempt)
                    case m.Discard(outputs):
                        stored = [output for output in outputs if isinstance(output.value, tuple)]
                        if stored:
                            self._backend.discard([(o.host, o.value[0]) for o in stored])
                    case m.Accumulate(updates):
                        accumulators.receive_updates(updates)
                    case m.StageStored(stage):
                        self._leases.stage_stored(stage.id)
                    case m.Excluded():
                        self.hosts.say_excluded(command)
                    case m.Finish():
                        self.history.jobs[command.job].end(command)
                    case m.Fail():
                        job = self.history.jobs[command.job]
                        job.failed_on += filter(None, map(self.hosts.name, command.hosts))
                        job.end(command)

    def _launch(self, attempt: m.Attempt) -> list[m.Event]:
        connection, job = self.connections[attempt.executor], self.history.jobs[attempt.job]
        stage = attempt.stage
        assert isinstance(stage, Stage)
        try:
            frames = self._encoder.frames(connection, attempt, job)
        except MinisparkError as error:
            return [m.Raised(attempt.id, str(error), retry=False)]
        except Exception as error:  # One job's splits or properties must not end the context.
            message = f"a task could not be sent: {type(error).__name__}: {error}"
            return [m.Raised(attempt.id, message, retry=False)]
        job.stages[stage.id] = None
        progress = self.history.stages.setdefault(
            stage.id, StageProgress(stage.site, stage.partitions)
        )
        progress.active += 1
        connection.attempt = attempt
        connection.send(*frames)
        if job.listener:
            self._listeners[attempt.id] = job.listener
            job.listener.task_started(attempt, connection.host)
        return []

    def _show(self, text: str) -> None:
        bars = next((r.bars for r in self._listeners.values() if r.bars), None)
        with contextlib.suppress(Exception), bars.aside() if bars else contextlib.nullcontext():
            sys.stderr.write(text)
            sys.stderr.flush()

    def _on_message(self, connection: ExecutorConnection, message: Message) -> None:
        if message["kind"] == "printed":
            self._show(connection.printed.decode(message["data"]))
        elif message["kind"] in ("stalled", "resumed"):
            connection.stall = (message, time.monotonic()) if "host" in message else None
        elif connection.attempt is None:
            connection.close()  # A task has forked, and both processes answer for it.
        elif message["kind"] == "result part":
            if not connection.attempt.abandoned:
                connection.result_parts.append(message["data"])
                self.handle(m.ResultGrew(connection.attempt.id, len(message["data"])))
        else:
            if message["kind"] == "gather":
                self._barriers.arrive(connection, message["message"])
            else:
                self._on_report(connection, connection.attempt, message)
            for waiting, messages in self._barriers.released(self.scheduler.tracker):
                waiting.send(encode({"kind": "gathered", "messages": messages}))

    def _on_report(
        self, connection: ExecutorConnection, attempt: m.Attempt, report: Message
    ) -> None:
        assert isinstance(attempt.stage, Stage)
        if "result" in report:
            report["result"] = b"".join([*connection.result_parts, report["result"]])
        is_unrevised = attempt.abandoned or attempt.stage.accept_report(attempt.partition, report)
        self._release(connection, is_unrevised and report["kind"] == "done", report)
        self.history.stages[attempt.stage.id].tasks = attempt.stage.partitions
        self.metrics.update(report["metrics"])
        job = self.history.jobs.get(attempt.job)
        if job and not job.ended.is_set():
            job.warnings += report["warnings"]
        if not is_unrevised or report["kind"] in ("reuse_failed", "inexact"):
            self.handle(m.Revised(attempt.id))
        elif report["kind"] == "raised":
            self.handle(m.Raised(attempt.id, report, report["retry"]))
        elif report["kind"] == "lost":
            self.handle(self._failed_fetch(attempt, report))
        else:
            if "summary" in report:
                output = _stored(connection.host, report["summary"])
            else:
                output = m.Output(connection.host, report["result"], size=len(report["result"]))
            self.handle(m.Succeeded(attempt.id, output, report["updates"]))

    def _failed_fetch(self, attempt: m.Attempt, report: Message) -> m.Event:
        host, reason = report["host"], report["reason"]
        if report["is_unreachable"] and self._is_stored(attempt, report):
            has_restarted = self.hosts.has_restarted(host, attempt.started)
            if not has_restarted:
                self.hosts.say_unreachable(attempt.host, host, reason)
            reason = self.hosts.unreachable(attempt.host, host, reason)
            return m.Unreachable(attempt.id, host, reason, has_restarted)
        also_lost, tracker = [], self.scheduler.tracker
        for stage, partition in tracker.stored_on(host) if report["present"] is not None else ():
            output = tracker[stage].outputs[partition]
            name, index_offset, index_length, _ = output.value
            # A later file may have been written after the list was made.
            is_listed = output.at < attempt.started
            if is_listed and report["present"].get(name) != index_offset + index_length:
                also_lost.append((stage, partition))
        return m.InputLost(attempt.id, *_input_of(attempt, report), reason, also_lost)

    def _release(self, connection: ExecutorConnection, succeeded: bool, report: Message) -> None:
        attempt, connection.attempt = connection.attempt, None
        connection.result_parts = []
        if attempt is None:
            return
        progress = self.history.stages[attempt.stage.id]
        progress.active -= 1
        if not succeeded:
            self._backend.discard([(connection.host, file_name(attempt))])
        outcome: schema.TaskOutcome = "abandoned"
        if report.get("kind") == "inexact":
            progress.completed = 0
        elif not attempt.abandoned:
            progress.completed += succeeded
            progress.failed += not succeeded
            assert isinstance(attempt.stage, Stage)
            if not succeeded:
                outcome = "failed"
                self.metrics["tasks_failed"] += 1
            elif attempt.stage.work(attempt.partition).reused_files:
                outcome = "reused"
            else:
                outcome = "done"
                self.metrics["tasks_run"] += 1
        if listener := self._listeners.pop(attempt.id, None):
            listener.task_ended(attempt, outcome, report)


def _stored(host: int, summary: Sequence[Any]) -> m.Output:
    return m.Output(host, tuple(summary), checksum=summary[-1], at=time.monotonic())


def _input_of(attempt: m.Attempt, file: Message) -> tuple[m.Stage, int, m.Output]:
    """Return the stored output that an executor's message names."""
    stage = next(parent for parent in attempt.stage.parents if parent.id == file["stage"])
    return stage, file["partition"], _stored(file["host"], file["summary"])
