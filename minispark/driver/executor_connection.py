"""The driver's connection to one executor. It never blocks, whatever the executor does."""

from __future__ import annotations

import codecs
import selectors
import time
from collections import deque
from collections.abc import Callable, Hashable
from functools import partial

from ..ports import ExecutorStarted
from ..rpc import Decoder, Message
from ..scheduler.events import Attempt

# A replacement must import its libraries again, so an unwanted task gets this long to end.
_GRACE_SECONDS = 0.25
# An executor that hangs up has usually died, and the backend is about to say how.
_HUNG_UP_SECONDS = 2.0
# Up to this size, copying frames together costs less than a system call for each.
_SMALL_BYTES = 1 << 16


class ExecutorConnection:
    def __init__(
        self,
        started: ExecutorStarted,
        selector: selectors.BaseSelector,
        on_message: Callable[[ExecutorConnection, Message], None],
    ) -> None:
        self.executor = started.executor
        self.host = started.host
        self.attempt: Attempt | None = None
        self.stage_key: Hashable = None
        """Identifies the stage message that the executor has."""
        self.stall: tuple[Message, float] | None = None
        """The stored output that the executor's task is waiting for, and since when."""
        self.result_parts: list[bytes] = []
        """What has arrived of the running task's result."""
        self.broadcasts: set[int] = set()
        self.printed = codecs.getincrementaldecoder("utf-8")("replace")
        self._socket = started.channel
        self._selector = selector
        self._decoder = Decoder()
        self._unsent: deque[memoryview] = deque()
        self._abandoned: tuple[Attempt, float] | None = None
        self._closed_at: float | None = None
        self._handler = partial(self._on_ready, on_message)
        self._socket.setblocking(False)
        selector.register(self._socket, selectors.EVENT_READ, self._handler)

    def send(self, *frames: bytes) -> None:
        """Send what the socket takes now, and the rest when it is writable."""
        if self._closed_at is not None:
            return
        was_waiting = bool(self._unsent)
        if len(frames) > 1 and sum(map(len, frames)) <= _SMALL_BYTES:
            frames = (b"".join(frames),)
        self._unsent += map(memoryview, frames)
        try:
            while self._unsent:
                sent = self._socket.send(self._unsent[0])
                self._unsent[0] = self._unsent[0][sent:]
                if not self._unsent[0]:
                    self._unsent.popleft()
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()  # The backend reports the executor's end.
        if was_waiting != bool(self._unsent):
            mask = selectors.EVENT_READ | selectors.EVENT_WRITE * bool(self._unsent)
            self._selector.modify(self._socket, mask, self._handler)

    def abandon(self, attempt: Attempt) -> None:
        self._abandoned = attempt, time.monotonic()

    def reason_to_kill(self) -> str | None:
        now = time.monotonic()
        if self._closed_at is not None and now - self._closed_at > _HUNG_UP_SECONDS:
            return "broke its connection to the driver; a task may have closed or written to it"
        if self._abandoned:
            attempt, since = self._abandoned
            if attempt is not self.attempt:
                self._abandoned = None
            elif now - since > _GRACE_SECONDS:
                return "was ended because its task was no longer wanted"
        return None

    def close(self) -> None:
        if self._closed_at is None:
            self._closed_at = time.monotonic()
            self._selector.unregister(self._socket)
            self._socket.close()
            self._unsent.clear()

    def _on_ready(
        self, on_message: Callable[[ExecutorConnection, Message], None], mask: int
    ) -> None:
        if mask & selectors.EVENT_WRITE:
            self.send()
        try:
            data = self._socket.recv(1 << 18)
            messages = list(self._decoder.feed(data))
        except BlockingIOError:
            return
        except (OSError, ValueError):
            data, messages = b"", []
        if not data:
            self.close()
        for message in messages:
            on_message(self, message)
