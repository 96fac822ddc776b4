"""Lets a task take its turn on a device. Whatever is wrong with the queue, the task goes on."""

from __future__ import annotations

import atexit
import contextlib
import math
import os
import re
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

from . import config, pipes
from .folder import tidy_folder
from .scheduler import Arrive, DeviceQueue, Leave
from .session import QueueSession
from .state_file import QueueUnusable

# Finding a queue broken may take seconds, which every batch must not pay again.
_RETRY_SECONDS = 10.0
_LARGEST = 1 << 62


@dataclass
class DeviceSlot:
    admitted: bool = False
    """Whether the device serves the task. If not, the work belongs on the CPU."""
    full: bool = False
    problem: str | None = None
    """The reason why the task was not admitted, if the queue was not full."""
    waited: float = 0.0
    served: float = 0.0
    """The seconds in service, which are set when the turn ends."""


class _Process:
    """The state that a process keeps between turns."""

    def __init__(self) -> None:
        self.sessions: list[QueueSession] = []
        self.free: dict[tuple[str, str], list[QueueSession]] = {}
        self.admitted: set[tuple[int, str]] = set()
        self.broken: dict[tuple[str, str], tuple[float, str]] = {}
        self.last_idle: dict[str, float] = {}
        """For each device, the time at which a task last found nobody waiting."""
        self.warned: set[str] = set()

    def take_session(self, folder: str, device: str) -> QueueSession:
        try:
            return self.free.setdefault((folder, device), []).pop()
        except IndexError:
            if not re.fullmatch(r"\w[\w.:-]*", device):
                raise ValueError(f"{device!r} cannot name a device's queue") from None
            self.sessions.append(session := QueueSession(folder, device))
            return session

    def give_up(self, session: QueueSession, error: OSError) -> str:
        session.close()
        problem = f"the queue of {session.device} in {session.folder} cannot be used: {_why(error)}"
        self.broken[session.folder, session.device] = time.monotonic() + _RETRY_SECONDS, problem
        self.warn(f"{problem}. Tasks run on the CPU meanwhile")
        return problem

    def warn(self, text: str) -> None:
        """Prints a message once. `warnings` is avoided, as a program may make those errors."""
        if text not in self.warned:
            self.warned.add(text)
            with contextlib.suppress(OSError, ValueError):
                print(f"minispark: {text}", file=sys.stderr)


_process = _Process()


@contextlib.contextmanager
def turn(
    device: str, priority: int = 0, seconds: float = 0.0, size: int = 0, memory: int | None = None
) -> Iterator[DeviceSlot]:
    """Waits until the device serves this task, or turns it away. A higher priority goes first.

    `seconds` and `size` are the time and the bytes that it expects to need, and `memory` is the
    bytes that the device has for all tasks.
    """
    process, caller = _process, (threading.get_ident(), device)
    chosen, result = config.chosen(), DeviceSlot()
    # A nested turn must not queue, as it would wait for itself.
    is_nested, began = caller in process.admitted, time.monotonic()
    if is_nested or began - process.last_idle.get(device, -math.inf) < chosen.free_seconds(device):
        result.admitted = True
        try:
            yield result
        finally:
            result.served = time.monotonic() - began
        return
    seconds = float(seconds) if 1e-12 < seconds < 1e12 else 0.0
    arrival = Arrive(0, _bounded(priority), seconds, max(0, _bounded(size)))
    session = process.take_session(config.folder(), device)
    arrived = time.time()
    queue, is_done = None, False
    try:
        retry_at, problem = process.broken.get((session.folder, device), (began, None))
        if began < retry_at:
            result.problem = problem
        else:
            try:
                queue = _enter(session, arrival, chosen, memory and _bounded(memory), result)
            except OSError as error:
                result.problem = process.give_up(session, error)
            except BaseException:
                session.close()
                raise
        result.waited = time.monotonic() - began
        if result.admitted:
            process.admitted.add(caller)
        yield result
        is_done = True
    finally:
        process.admitted.discard(caller)
        if process is _process:  # Otherwise this is the child of a fork.
            if result.admitted:
                result.served = time.monotonic() - began - result.waited
                _leave(session, is_done)
            process.free[session.folder, device].append(session)
            if chosen.record and queue:
                _record(chosen.record, device, queue, arrival.priority, arrived, result)


def join(device: str, most: int | None = None) -> int | None:
    """Makes this process a client of the device until it ends, and counts the clients.

    Returns None, and does not join, if there would be more than `most`.
    """
    session = _process.take_session(config.folder(), device)
    try:
        retry_at, _ = _process.broken.get((session.folder, device), (0.0, None))
        if time.monotonic() < retry_at:
            return 1
        is_new = not session.is_open
        with session.transaction():
            clients = pipes.remove_dead(session.folder, device)
        if is_new and most is not None and clients > most:
            session.close()
            return None
        return max(1, clients)
    except OSError as error:
        _process.give_up(session, error)
        return 1
    finally:
        _process.free[session.folder, device].append(session)


def _enter(
    session: QueueSession,
    arrival: Arrive,
    chosen: config.QueueConfig,
    memory: int | None,
    result: DeviceSlot,
) -> DeviceQueue:
    with session.transaction() as state:
        queue = state.queue
        if queue.is_full or chosen.rules(session.device, None, memory) != queue.rules:
            session.sweep(state)  # Dead clients must not fill the queue or set its rules.
        if (rules := chosen.rules(session.device, queue, memory)) != queue.rules:
            session.send(queue, rules)
        result.full = queue.is_full
        session.send(queue, arrival._replace(client=session.client))
    if not queue.waiting:
        _process.last_idle[session.device] = queue.clock
    while session.client in queue.waiting:
        if queue.is_stalled(time.monotonic()):
            raise QueueUnusable("the tasks in service, perhaps suspended, do not end")
        session.sleep()
        with session.transaction() as state:
            queue = state.queue
    result.admitted = session.client in queue.serving
    if not (result.admitted or result.full):
        session.close()
        result.problem = "the queue's files were removed or damaged while the task waited"
    return queue


def _leave(session: QueueSession, is_done: bool) -> None:
    try:
        with session.transaction() as state:
            session.send(state.queue, Leave(session.client, is_done))
    except OSError as error:
        _process.give_up(session, error)
    except BaseException:
        session.close()
        raise


def _record(
    path: str, device: str, queue: DeviceQueue, priority: int, at: float, result: DeviceSlot
) -> None:
    from . import trace  # Tasks import msgspec only if they are recorded.

    if result.problem:
        return
    entry = trace.TaskRecord(
        version=trace.VERSION,
        device=device,
        policy=queue.rules.policy,
        servers=queue.servers,
        capacity=queue.rules.capacity,
        priority=priority,
        arrived=at,
        admitted=result.admitted,
        waited=result.waited,
        served=result.served,
    )
    try:
        trace.append(path, entry)
    except OSError as error:
        _process.warn(f"MINISPARK_GPU_RECORD={path!r} cannot be written: {_why(error)}")


def _bounded(number: int) -> int:
    """Clamps a number to the range that the state file can hold."""
    return int(max(-_LARGEST, min(number, _LARGEST)))


def _why(error: OSError) -> str:
    return error.strerror or str(error)


def _after_fork() -> None:
    global _process
    for session in _process.sessions:
        session.abandon()
    _process = _Process()


@atexit.register
def _at_exit() -> None:
    for session in _process.sessions:
        session.close()
    for folder in {session.folder for session in _process.sessions}:
        tidy_folder(folder)


os.register_at_fork(after_in_child=_after_fork)
