"""The driver's own thread: feeds events to the scheduler, and carries out its commands."""

from __future__ import annotations

import contextlib
import itertools
import queue
import selectors
import socket
import sys
import threading
import time
import traceback
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from .. import accumulators, ports
from ..errors import MinisparkError
from ..messages import Message, encode
from ..plan.stages import Stage
from ..scheduler import model as m
from ..scheduler.machine import Policy, Scheduler
from .barriers import Barriers
from .jobs import History, JobRecord, StageProgress
from .leases import Leases
from .link import Link
from .orders import Orders, file_name

METRICS = (
    "tasks_run", "tasks_reused", "tasks_failed", "input_bytes", "rows_compiled",
    "rows_interpreted", "shuffle_bytes", "transport_bytes", "spilled_bytes",
)  # fmt: skip
_TICK_SECONDS = 0.05
# A replacement must import its libraries again, so an unwanted task gets this long to end by itself.
_GRACE_SECONDS = 0.25


class Driver:
    """Its public methods may be called from any thread, and from finalisers."""

    def __init__(self, backend: ports.Backend, policy: Policy) -> None:
        self.metrics = Counter(dict.fromkeys(METRICS, 0))
        self.history = History()
        self.leases = Leases(self.post)
        self.links: dict[int, Link] = {}
        self._backend = backend
        self._slots = policy.slots
        self._scheduler = Scheduler(policy)
        self._addresses: dict[int, str] = {}
        self._orders = Orders(self._scheduler.ledger, self._addresses)
        self._barriers = Barriers()
        self._job_ids = itertools.count()
        self._kill_at: dict[int, float] = {}
        self._warned: set[str] = set()
        self._guarded: set[str] = set()
        self._calls = queue.SimpleQueue[Callable[[], None]]()
        self._wake, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._wake, selectors.EVENT_READ, self._on_calls)
        self._selector.register(backend.fileno(), selectors.EVENT_READ, self._on_cluster)
        self._ready = threading.Event()
        self._submitting = threading.Lock()
        self._end_reason: str | None = None
        self._thread = threading.Thread(target=self._run, name="minispark-driver", daemon=True)
        self._thread.start()
        self._ready.wait()
        if self._end_reason:
            self._thread.join()
            raise MinisparkError(f"the executors could not start: {self._end_reason}")

    def submit(
        self,
        stage: Stage,
        partitions: Sequence[int],
        properties: Mapping[str, str],
        environment: Mapping[str, Any],
    ) -> JobRecord:
        job = JobRecord(next(self._job_ids), properties, environment)
        with self._submitting:
            if self._end_reason:
                raise MinisparkError(f"no more jobs can run: {self._end_reason}")
            self.history.jobs[job.id] = job
            self._call(partial(self._start, job, stage, partitions))
        return job

    def post(self, event: m.Event) -> None:
        self._call(partial(self._handle, event))

    def evict(self, broadcast: int) -> None:
        self._call(partial(self._evict, broadcast))

    def guard(self, folder: str, is_unfinished: bool) -> None:
        """Have an output's staging folder deleted if this process dies."""
        self._call(partial(self._guard, folder, is_unfinished))

    def stop(self) -> None:
        self._call(partial(self._end, "the context was stopped"))
        self._thread.join()

    def _call(self, function: Callable[[], None]) -> None:
        if not self._end_reason:
            self._calls.put(function)
            with contextlib.suppress(OSError):  # It is awake already, or has just ended.
                self._waker.send(b"!")

    # Everything below runs in the driver's thread.

    def _run(self) -> None:
        try:
            next_tick = 0.0
            while not self._end_reason:
                is_busy = self._scheduler.attempts or self._scheduler.jobs
                for key, mask in self._selector.select(_TICK_SECONDS if is_busy else None):
                    key.data(mask)
                if time.monotonic() >= next_tick:
                    next_tick = time.monotonic() + _TICK_SECONDS
                    self._tick()
        except Exception:
            self._end(f"minispark has a bug:\n{traceback.format_exc()}")
        finally:
            self._shut_down()

    def _end(self, reason: str) -> None:
        with self._submitting:
            self._end_reason = self._end_reason or reason

    def _shut_down(self) -> None:
        self._backend.stop()
        for job in list(self.history.jobs.values()):
            if not job.ended.is_set():
                job.end(m.Fail(job.id, self._end_reason))
        for link in self.links.values():
            link.socket.close()
        for resource in (self._selector, self._wake, self._waker):
            resource.close()
        self._ready.set()

    def _on_calls(self, mask: int) -> None:
        self._wake.recv(1 << 16)
        while not self._calls.empty():
            self._calls.get()()

    def _tick(self) -> None:
        for executor, deadline in list(self._kill_at.items()):
            if time.monotonic() >= deadline:
                del self._kill_at[executor]
                self._backend.kill(executor)
                # It gets no more work, even if its task reports before it dies.
                self._forget(executor, "was ended because its task was no longer wanted")
        self._handle(m.Tick())

    def _start(self, job: JobRecord, stage: Stage, partitions: Sequence[int]) -> None:
        self.history.trim()
        self._handle(m.Submit(job.id, stage, partitions))

    def _evict(self, broadcast: int) -> None:
        for link in self.links.values():
            if broadcast in link.broadcasts:
                link.broadcasts.remove(broadcast)
                self._send(link, encode({"kind": "evict", "id": broadcast}))

    def _guard(self, folder: str, is_unfinished: bool) -> None:
        (self._guarded.add if is_unfinished else self._guarded.discard)(folder)
        self._backend.guard(sorted(self._guarded))

    # The cluster

    def _on_cluster(self, mask: int) -> None:
        for event in self._backend.events():
            match event:
                case ports.ExecutorStarted(executor, host, channel):
                    link = self.links[executor] = Link(executor, host, channel)
                    self._selector.register(
                        channel, selectors.EVENT_READ, partial(self._on_link, link)
                    )
                    self._handle(m.ExecutorUp(executor))
                    if len(self.links) == self._slots:
                        self._ready.set()
                case ports.ExecutorEnded(executor, cause):
                    self._forget(executor, cause)
                case ports.HostServing(host, address):
                    self._addresses[host] = address
                case ports.ClusterLost(cause):
                    self._end(cause)

    def _forget(self, executor: int, cause: str) -> None:
        if link := self.links.pop(executor, None):
            self._hang_up(link)
            self._release(link, succeeded=False)
            self._handle(m.ExecutorDown(executor, cause))

    def _hang_up(self, link: Link) -> None:
        if link.socket.fileno() >= 0:
            self._selector.unregister(link.socket)
            link.socket.close()

    def _send(self, link: Link, *frames: bytes) -> None:
        if link.socket.fileno() >= 0:
            link.send(*frames)
            mask = selectors.EVENT_READ | selectors.EVENT_WRITE * link.has_unsent
            self._selector.modify(link.socket, mask, self._selector.get_key(link.socket).data)

    def _on_link(self, link: Link, mask: int) -> None:
        if mask & selectors.EVENT_WRITE:
            self._send(link)
        messages = link.receive()
        if messages is None:
            # Usually it has died, and the backend is about to say how.
            self._hang_up(link)
            if link.executor in self.links:
                self._kill_at[link.executor] = time.monotonic() + 8 * _GRACE_SECONDS
        for message in messages or ():
            if message["kind"] == "printed":
                with contextlib.suppress(Exception):
                    sys.stderr.write(link.printed.decode(message["data"]))
                    sys.stderr.flush()
            elif message["kind"] == "gather":
                self._barriers.arrive(link, message["message"])
            else:
                self._on_report(link, message)
            if link.attempt is None or message["kind"] == "gather":
                self._open_barriers()

    def _open_barriers(self) -> None:
        for link, messages in self._barriers.openings(self._scheduler.ledger):
            self._send(link, encode({"kind": "gathered", "messages": messages}))

    # Attempts

    def _on_report(self, link: Link, report: Message) -> None:
        attempt = link.attempt
        assert attempt is not None
        self._release(link, succeeded=report["kind"] == "done")
        self.metrics.update(report["metrics"])
        if job := self.history.jobs.get(attempt.job):
            job.warnings += (text for text in report["warnings"] if text not in self._warned)
            self._warned.update(report["warnings"])
        if report["kind"] == "raised":
            self._handle(m.Raised(attempt.id, report, report["retry"]))
        elif report["kind"] == "lost":
            stage = next(s for s in attempt.stage.parents if s.id == report["stage"])
            output = _stored(report["host"], report["summary"])
            self._handle(
                m.InputLost(attempt.id, stage, report["partition"], output, report["reason"])
            )
        else:
            if "summary" in report:
                output = _stored(link.host, report["summary"])
            else:
                output = m.Output(link.host, report["result"], size=len(report["result"]))
            self._handle(m.Succeeded(attempt.id, output, report["updates"]))

    def _release(self, link: Link, succeeded: bool) -> None:
        self._kill_at.pop(link.executor, None)
        attempt, link.attempt = link.attempt, None
        if attempt is None:
            return
        progress = self.history.stages[attempt.stage.id]
        progress.active -= 1
        if not succeeded:
            self._backend.discard([(link.host, file_name(attempt))])
        if not attempt.abandoned:
            progress.completed += succeeded
            progress.failed += not succeeded
            self.metrics["tasks_run" if succeeded else "tasks_failed"] += 1

    def _handle(self, event: m.Event) -> None:
        events = deque([event])
        while events:
            for command in self._scheduler.handle(events.popleft(), time.monotonic()):
                match command:
                    case m.Launch(attempt):
                        events += self._launch(attempt)
                    case m.Abandon(attempt):
                        self._kill_at[attempt.executor] = time.monotonic() + _GRACE_SECONDS
                    case m.Discard(outputs):
                        files = [
                            (o.host, o.value[0]) for o in outputs if isinstance(o.value, tuple)
                        ]
                        if files:
                            self._backend.discard(files)
                    case m.Accumulate(updates):
                        accumulators.receive_updates(updates)
                    case m.StageStored(stage):
                        self.leases.stage_stored(stage.id)
                    case m.Finish() | m.Fail():
                        self.history.jobs[command.job].end(command)

    def _launch(self, attempt: m.Attempt) -> list[m.Event]:
        link, job = self.links[attempt.executor], self.history.jobs[attempt.job]
        stage = attempt.stage
        assert isinstance(stage, Stage)
        self._kill_at.pop(link.executor, None)
        try:
            frames = self._orders.frames(link, attempt, job)
        except MinisparkError as error:
            return [m.Raised(attempt.id, str(error), retry=False)]
        job.stages[stage.id] = None
        progress = self.history.stages.setdefault(
            stage.id, StageProgress(stage.site, stage.partitions)
        )
        progress.active += 1
        link.attempt = attempt
        self._send(link, *frames)
        return []


def _stored(host: int, summary: Sequence[Any]) -> m.Output:
    return m.Output(host, tuple(summary), checksum=summary[-1])
