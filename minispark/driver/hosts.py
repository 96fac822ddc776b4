"""What the driver knows of each host by name and address, and what it tells the user about them."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Hashable
from typing import Any

from ..ports import HostServing
from ..scheduler.events import Excluded

_REPEAT_SECONDS = 60.0


class Hosts:
    def __init__(self, write: Callable[[str], None]) -> None:
        self.addresses: dict[int, str] = {}
        """The address of each host's block server. It is empty on a master of one host."""
        self._write = write
        self._names: dict[int, str] = {}
        self._serving_since: dict[int, float] = {}
        self._said_at: dict[Hashable, float] = {}

    def serving(self, event: HostServing) -> None:
        self.addresses[event.host] = event.address
        self._names[event.host] = f"host {event.name or event.host}"
        self._serving_since[event.host] = time.monotonic()

    def name(self, host: int) -> str:
        """Return the host's name for messages. It is empty if there is only this machine."""
        return self._names.get(host, "")

    def has_restarted(self, host: int, since: float) -> bool:
        """Tell whether its block server has been replaced. The new one may have the same port."""
        return self._serving_since.get(host, -math.inf) > since

    def unreachable(self, reader: int, peer: int, reason: str) -> str:
        return (
            f"{self.name(reader)} cannot fetch blocks from {self.name(peer)}: {reason}\n"
            "  every host must reach every other's block server; to choose its port, set "
            "spark.blockManager.port"
        )

    def say_unreachable(self, reader: int, peer: int, reason: str) -> None:
        self._say(("unreachable", peer), self.unreachable(reader, peer, reason))

    def say_stalled(self, reader: int, peer: int, seconds: float) -> None:
        self._say(
            ("stalled", peer),
            f"a task on {self.name(reader)} has waited {seconds:.0f} s for blocks from "
            f"{self.name(peer)}, whose block server is at {self.addresses.get(peer)}",
        )

    def say_excluded(self, news: Excluded) -> None:
        text = f"{self.name(news.host)} gets no tasks for {news.seconds:g} s, "
        if news.error is None:
            text += "because blocks cannot pass between it and another host"
        else:
            text += f"because tasks that fail there succeed elsewhere: {_headline(news.error)}"
        self._write(f"minispark: {text}\n")

    def _say(self, subject: Hashable, text: str) -> None:
        now = time.monotonic()
        if now - self._said_at.get(subject, -math.inf) >= _REPEAT_SECONDS:
            self._said_at[subject] = now
            self._write(f"minispark: {text}\n")


def _headline(error: Any) -> str:
    text: str = error if isinstance(error, str) else error["text"]
    return text.partition("\n")[0][:500]
