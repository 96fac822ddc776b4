"""Samples the CPU time that a task spends in each of the user's functions, for the page.

A timer's signal is used because its handler runs in the task's own thread. A sampling thread would
make a user's `fork` unsafe, and could be the one that frees a function's local variables. The timer
counts only CPU time, so it does not interrupt a task that sleeps or waits.
"""

from __future__ import annotations

import contextlib
import signal
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from time import thread_time
from types import CodeType, FrameType, FunctionType, MethodType
from typing import ClassVar

_INTERVAL_SECONDS = 0.02


class FunctionTimes:
    _running: ClassVar[FunctionTimes | None] = None
    _until_next_sample: ClassVar[float] = _INTERVAL_SECONDS
    """It carries over from task to task, so that short tasks are sampled too."""

    def __init__(self) -> None:
        self.seconds = defaultdict[str, float](float)
        self._watched: dict[int, tuple[CodeType, str]] = {}
        """Each code object and its function's name, by id, as not every one can be hashed."""
        self._sampled_at = 0.0

    def watch(self, name: str, function: object) -> None:
        """Counts the time in this function, and in what it calls, under this name."""
        self._watched |= {id(code): (code, name) for code in _code_of(function)}
        if self._watched and FunctionTimes._running is not self and _has_the_signal():
            FunctionTimes._running = self
            first = FunctionTimes._until_next_sample
            self._sampled_at = thread_time() + first - _INTERVAL_SECONDS
            signal.setitimer(signal.ITIMER_VIRTUAL, first, _INTERVAL_SECONDS)

    def stop(self) -> None:
        if FunctionTimes._running is self:
            FunctionTimes._running = None
            left, _ = signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            FunctionTimes._until_next_sample = min(left, _INTERVAL_SECONDS) or _INTERVAL_SECONDS

    def _sample(self, frame: FrameType | None) -> None:
        # Signals merge during a long native call, so a sample counts all the time since the last.
        before, self._sampled_at = self._sampled_at, thread_time()
        while frame and id(frame.f_code) not in self._watched:
            frame = frame.f_back
        if frame:
            self.seconds[self._watched[id(frame.f_code)][1]] += self._sampled_at - before


def _on_signal(_: int, frame: FrameType | None) -> None:
    if times := FunctionTimes._running:
        times._sample(frame)


def _has_the_signal() -> bool:
    """Installs the handler, unless the user's code has one of its own."""
    if signal.getsignal(signal.SIGVTALRM) is signal.SIG_DFL:
        with contextlib.suppress(ValueError):  # Only the main thread may do so.
            signal.signal(signal.SIGVTALRM, _on_signal)
            signal.siginterrupt(signal.SIGVTALRM, False)
    return signal.getsignal(signal.SIGVTALRM) is _on_signal


def _code_of(function: object) -> Iterator[CodeType]:
    """Yields a function's code with that nested in it, as a generator may outlive the call."""
    match function:
        case CodeType():
            yield function
            for constant in function.co_consts:
                yield from _code_of(constant) if isinstance(constant, CodeType) else ()
        case partial():
            yield from _code_of(function.func)
        case MethodType():
            yield from _code_of(function.__func__)
        case FunctionType():  # A decorator's own code may be shared by several functions.
            yield from _code_of(getattr(function, "__wrapped__", function.__code__))
        case _ if callable(function) and isinstance(type(function).__call__, FunctionType):
            yield from _code_of(type(function).__call__)
