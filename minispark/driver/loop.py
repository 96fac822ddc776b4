"""The driver's own thread: waits for calls, sockets and the clock, and tells the dispatcher."""

from __future__ import annotations

import contextlib
import itertools
import os
import queue
import selectors
import signal
import socket
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from .. import ports
from ..errors import MinisparkError
from ..plan.stages import Stage
from ..scheduler import events as m
from ..scheduler.dag_scheduler import Policy
from .dispatch import Dispatcher
from .elastic import Elasticity
from .jobs import JobRecord
from .leases import Leases

_TICK_SECONDS = 0.05


class Driver:
    """Owns the driver's thread. Any thread, and any finaliser, may call its public methods."""

    def __init__(self, backend: ports.Backend, policy: Policy) -> None:
        self.leases = Leases(self.post)
        elastic = backend if isinstance(backend, ports.ElasticBackend) else None
        if elastic:
            policy = replace(policy, locality_wait=elastic.locality_wait)
        self._dispatcher = Dispatcher(backend, policy, self.leases)
        self._elasticity = Elasticity(elastic, self._dispatcher) if elastic else None
        self.metrics = self._dispatcher.metrics
        self.history = self._dispatcher.history
        self.connections = self._dispatcher.connections
        self.addresses = self._dispatcher.addresses
        self._backend = backend
        self._slots = policy.slots
        self._pid = os.getpid()
        self._job_ids = itertools.count()
        self._guarded: set[str] = set()
        self._calls = queue.SimpleQueue[Callable[[], None]]()
        self._wake, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._wake, selectors.EVENT_READ, self._on_calls)
        self._selector.register(backend.fileno(), selectors.EVENT_READ, self._on_cluster)
        self._ready = threading.Event()
        if elastic:
            self._ready.set()
        self._submitting = threading.Lock()
        self._end_reason: str | None = None
        self._thread = threading.Thread(target=self._run, name="minispark-driver", daemon=True)
        self._thread.start()
        try:
            self._ready.wait()
        except BaseException:
            self.stop()
            raise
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
        if os.getpid() != self._pid:
            raise MinisparkError(
                "this context belongs to the process that started it, and this is a fork of that; "
                "run jobs from threads, or start a new context here"
            )
        job = JobRecord(next(self._job_ids), properties, environment)
        with self._submitting:
            if self._end_reason:
                raise MinisparkError(f"no more jobs can run: {self._end_reason}")
            self.history.jobs[job.id] = job
            self._call(partial(self._start, job, stage, partitions))
        return job

    def post(self, event: m.Event) -> None:
        # A `Hold` matters only to later calls, and each of those wakes the thread.
        self._call(partial(self._dispatcher.handle, event), wakes=not isinstance(event, m.Hold))

    def cancel(self, is_chosen: Callable[[JobRecord], bool], call: str) -> None:
        """Cancel the chosen jobs. Their error names the `call` that the program made."""
        for job in list(self.history.jobs.values()):
            if not job.ended.is_set() and is_chosen(job):
                self.post(m.Cancel(job.id, f"job {job.id} was cancelled by {call}"))

    def preload(self, module: str) -> None:
        self._call(partial(self._dispatcher.preload, module))

    def evict(self, broadcast: int) -> None:
        self._call(partial(self._dispatcher.evict, broadcast))

    def guard(self, folder: str, is_unfinished: bool) -> None:
        """Have an output's staging folder deleted if this process dies."""
        self._call(partial(self._guard, folder, is_unfinished))

    def stop(self) -> None:
        self._call(partial(self._end, "the context was stopped"))
        self._thread.join()

    def _call(self, function: Callable[[], None], wakes: bool = True) -> None:
        if not self._end_reason:
            self._calls.put(function)
            if wakes:
                # The thread is awake already, or has just ended.
                with contextlib.suppress(OSError):
                    self._waker.send(b"!")

    # Everything below runs in the driver's thread.

    def _run(self) -> None:
        # Scripts that print into `head` make SIGPIPE fatal, and a dead executor must not raise it.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGPIPE})
        try:
            next_tick = 0.0
            while not self._end_reason:
                timeout = _TICK_SECONDS if self._dispatcher.is_busy else None
                for key, mask in self._selector.select(timeout):
                    key.data(mask)
                if is_due := time.monotonic() >= next_tick:
                    next_tick = time.monotonic() + _TICK_SECONDS
                    self._dispatcher.tick()
                if self._elasticity:
                    self._elasticity.update(is_due)
        except Exception:
            self._end(f"minispark has a bug:\n{traceback.format_exc()}")
        finally:
            self._shut_down()

    def _end(self, reason: str) -> None:
        with self._submitting:
            self._end_reason = self._end_reason or reason

    def _shut_down(self) -> None:
        try:
            self._backend.stop()
            for connection in self.connections.values():
                connection.close()
            for resource in (self._selector, self._waker, self._wake):
                resource.close()
        finally:
            for job in list(self.history.jobs.values()):
                if not job.ended.is_set():
                    job.end(m.Fail(job.id, self._end_reason))
            self._ready.set()

    def _on_calls(self, mask: int) -> None:
        self._wake.recv(1 << 16)
        while not self._calls.empty():
            self._calls.get()()

    def _start(self, job: JobRecord, stage: Stage, partitions: Sequence[int]) -> None:
        self.history.trim()
        self._dispatcher.handle(m.Submit(job.id, stage, partitions))

    def _guard(self, folder: str, is_unfinished: bool) -> None:
        (self._guarded.add if is_unfinished else self._guarded.discard)(folder)
        self._backend.guard(sorted(self._guarded))

    def _on_cluster(self, mask: int) -> None:
        for event in self._backend.events():
            match event:
                case ports.ExecutorStarted():
                    self._dispatcher.add_executor(event, self._selector)
                    if len(self.connections) == self._slots:
                        self._ready.set()
                case ports.ExecutorEnded(executor, cause):
                    self._dispatcher.remove_executor(executor, cause)
                case ports.HostServing():
                    self._dispatcher.hosts.serving(event)
                case ports.ClusterLost(cause):
                    self._end(cause)
                case _ if self._elasticity:
                    self._elasticity.handle(event)
