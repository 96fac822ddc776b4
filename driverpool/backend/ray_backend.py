"""The driver's end of the `ray` master. One background thread makes every call to Ray."""

from __future__ import annotations

import contextlib
import queue
import socket
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import ray

from ... import __version__, ports
from ...cluster import file_server
from ...cluster.local import LocalBackend
from ...rpc import Message
from ...settings import Master, Settings
from . import listener, session
from .actor_manager import ActorManager
from .actors import ActorConfig
from .allocation_manager import AllocationManager
from .app_config import AppConfig
from .fair_share import Resources

_ROUND_SECONDS = 0.25
_STOP_SECONDS = 30.0


class RayBackend:
    def __init__(self, settings: Settings, scratch: str) -> None:
        assert settings.allocation is not None
        self.locality_wait = settings.allocation.locality_wait
        self._calls = queue.SimpleQueue[Callable[[], None] | None]()
        self._events = queue.SimpleQueue[ports.ClusterEvent]()
        self._callers: set[socket.socket] = set()
        """The connections that await an answer.

        Their actors notice nothing else until they get one.
        """
        self._is_ending = False
        self._wake, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._config = config = AppConfig(settings, has_gpus=settings.allocation.gpus > 0)
        self.env = config.env
        with contextlib.ExitStack() as undo:
            # This backend has no executors. It only cleans up after a driver that is killed.
            self._janitor = LocalBackend(replace(settings, master=Master(0, 0)), scratch)
            undo.callback(self._janitor.stop)
            session.hold()
            undo.callback(session.release)
            self._listener = listener.DriverListener(
                ray.util.get_node_ip_address(),
                config.secret,
                self._on_connection,
                settings.driver_ports,
            )
            undo.callback(self._listener.close)
            actor_config = ActorConfig(
                self._listener.address,
                config.secret,
                __version__,
                sys.flags.optimize,
                config.forwarded,
            )
            self._actors = ActorManager(config, actor_config, self._calls.put, self._emit)
            shape = Resources(1, settings.executor_memory, settings.allocation.gpus)
            self._allocation = AllocationManager(
                self._actors, shape, settings.allocation, self._emit
            )
            self._undo = undo.pop_all()
        self._thread = listener.in_background(self._run)

    def fileno(self) -> int:
        return self._wake.fileno()

    def events(self) -> list[ports.ClusterEvent]:
        self._wake.recv(1 << 16)
        return [self._events.get() for _ in range(self._events.qsize())]

    def report(self, load: ports.Load) -> None:
        self._calls.put(partial(self._allocation.note, load))

    def release(self, executor: int) -> None:
        self._calls.put(partial(self._actors.release, executor))

    def kill(self, executor: int) -> None:
        self._calls.put(partial(self._actors.kill, executor))

    def discard(self, files: Sequence[tuple[int, str]]) -> None:
        self._calls.put(partial(self._actors.discard, files))

    def guard(self, folders: Sequence[str]) -> None:
        self._janitor.guard(folders)

    def stop(self) -> None:
        self._calls.put(None)
        self._thread.join(_STOP_SECONDS)
        self._config.close()
        self._undo.close()
        while not self._events.empty():
            if isinstance(event := self._events.get(), ports.ExecutorStarted):
                event.channel.close()
        self._wake.close()
        self._waker.close()

    def _emit(self, event: ports.ClusterEvent) -> None:
        self._events.put(event)
        with contextlib.suppress(OSError):  # The driver is awake already, or has ended.
            self._waker.send(b"!")

    def _on_connection(self, hello: Message, connection: socket.socket) -> None:
        if hello["kind"] == "files":
            listener.welcome(connection)
            file_server.serve(connection)
        else:
            self._callers.add(connection)
            self._calls.put(partial(self._answer, hello, connection))
            if self._is_ending:
                listener.hang_up(connection)

    def _answer(self, hello: Message, connection: socket.socket) -> None:
        self._actors.accept(hello, connection)
        self._callers.remove(connection)

    def _run(self) -> None:
        try:
            self._work()
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            if not ray.is_initialized():
                cause = "ray.shutdown() was called"
            self._emit(ports.ClusterLost(f"the Ray cluster cannot be used any more ({cause})"))
        self._is_ending = True
        for caller in list(self._callers):
            listener.hang_up(caller)
        with contextlib.suppress(Exception):  # Without a cluster, the servers end by themselves.
            self._actors.stop()
            if ray.is_initialized():
                self._allocation.stop()

    def _work(self) -> None:
        next_round = 0.0
        while True:
            try:
                call = self._calls.get(timeout=max(0.0, next_round - time.monotonic()))
            except queue.Empty:
                call = lambda: None  # noqa: E731
            if call is None:
                return
            if not ray.is_initialized():  # Any call to Ray would now start a cluster.
                raise ConnectionError
            call()
            if time.monotonic() >= next_round:
                self._allocation.adjust()
                next_round = time.monotonic() + _ROUND_SECONDS
