"""The driver's connection to one executor. It never blocks, whatever the executor does."""

from __future__ import annotations

import codecs
import socket
from collections import deque
from collections.abc import Hashable

from ..messages import Decoder, Message
from ..scheduler.model import Attempt


class Link:
    def __init__(self, executor: int, host: int, connection: socket.socket) -> None:
        connection.setblocking(False)
        self.executor = executor
        self.host = host
        self.socket = connection
        self.attempt: Attempt | None = None
        self.stage_key: Hashable = None
        """Identifies the stage message that the executor has."""
        self.broadcasts: set[int] = set()
        self.printed = codecs.getincrementaldecoder("utf-8")("replace")
        self._decoder = Decoder()
        self._unsent: deque[memoryview] = deque()

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent)

    def send(self, *frames: bytes) -> None:
        """Send what the socket takes now. Call again, with no frames, when it is writable."""
        self._unsent += map(memoryview, frames)
        try:
            while self._unsent:
                sent = self.socket.send(self._unsent[0])
                self._unsent[0] = self._unsent[0][sent:]
                if not self._unsent[0]:
                    self._unsent.popleft()
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()  # The backend reports the executor's end.

    def receive(self) -> list[Message] | None:
        """None once the executor has closed its end."""
        try:
            data = self.socket.recv(1 << 18)
        except BlockingIOError:
            return []
        except OSError:
            return None
        return list(self._decoder.feed(data)) if data else None
