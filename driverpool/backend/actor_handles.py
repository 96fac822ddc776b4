"""The driver's handles on its actors."""

from __future__ import annotations

import contextlib
import socket
import struct
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray

from ...rpc import Channel, Message, encode
from . import listener

# Sends time out, because a frozen node must not hold up the others.
_SEND_SECONDS = 10


@dataclass(eq=False)
class ActorHandle:
    id: int
    actor: Any
    ended: Any
    """Ray's reference to the result of the actor's only call. It is ready when the actor ends."""
    node: str | None = None
    """The id of the actor's node. An executor has None until Ray has placed it."""
    control: socket.socket | None = None
    reader: threading.Thread | None = None

    @property
    def has_started(self) -> bool:
        raise NotImplementedError

    def attach(self, control: socket.socket, on_message: Callable[[Message], None]) -> None:
        """Call `on_message` in another thread for each message, and last with the kind `gone`."""

        def read() -> None:
            with contextlib.suppress(EOFError, OSError, ValueError):
                while True:
                    on_message(channel.receive())
            on_message({"kind": "gone"})

        self.control, channel = control, Channel(control)
        limit = struct.pack("ll", _SEND_SECONDS, 0)
        control.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, limit)
        listener.welcome(control)
        self.reader = listener.in_background(read)

    def send(self, message: Message) -> None:
        if self.control:
            try:
                self.control.sendall(encode(message))
            except OSError:
                listener.hang_up(self.control)

    def dismiss(self) -> None:
        """End the actor. Its server cleans up and closes the connection, which ends `reader`."""
        if self.control:
            listener.hang_up(self.control, socket.SHUT_WR)
        if ray.is_initialized():  # Otherwise the call would start a cluster.
            ray.kill(self.actor)

    def failure(self) -> str | None:
        """Return why the actor ended, or None if its node is gone, unreachable or never existed."""
        try:
            return str(ray.get(self.ended))
        except (ray.exceptions.ActorUnavailableError, ray.exceptions.ActorUnschedulableError):
            return None
        except Exception as error:
            lines = str(getattr(error, "cause", None) or error).strip().splitlines()
            return lines[-1] if lines else type(error).__name__


@dataclass(eq=False)
class HostHandle(ActorHandle):
    root: str | None = None
    """The host's scratch folder, once the host is ready."""
    visits: int = 0
    """The number of executors so far. Files appear only when it rises, or while one is running."""
    counted_at: float = 0.0
    name: str = ""
    """The node's name and address, for messages."""
    pinged_at: float = 0.0
    unanswered_pings: int = 0

    @property
    def has_started(self) -> bool:
        return self.root is not None


@dataclass(eq=False)
class ExecutorHandle(ActorHandle):
    """An executor actor. Its process gets a new number each time that it is replaced."""

    host: HostHandle | None = None
    aim: str | None = None
    """The node that Ray was asked to prefer."""
    executor: int | None = None
    number: int | None = None
    """The number by which the actor's own fork server knows that executor."""
    recalled_at: float | None = None

    @property
    def has_started(self) -> bool:
        return self.number is not None
