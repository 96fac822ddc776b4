"""The network as the datagram protocol sees it: packets out, and batches of packets in.

A wire may lose, repeat and reorder packets, and does not say who sent them.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import Protocol

Burst = tuple[int, int, int, int]
"""Evenly spaced packets of one length: where the first starts, their step, count and length."""
Arrivals = tuple[memoryview, list[Burst]]
"""Packets in one range of memory, which is valid until the wire next receives or makes room."""


class Wire(Protocol):
    """One socket or queue pair, for any number of peers. One thread uses it at a time."""

    @property
    def address(self) -> str:
        """The address by which a peer's wire reaches this one, of at most 200 characters."""

    def mtu(self, peer: str) -> int:
        """Return the longest packet for that peer. Raises OSError for a bad address."""

    def make_room(self, packets: int) -> int:
        """Get ready for that many unread packets if possible, and return how many fit."""

    def send(self, peer: str, packet: bytes) -> None:
        """A packet that cannot be sent is lost, like any other."""

    def send_many(
        self, peer: str, headers: bytearray, data: memoryview, each: int, more: bool = False
    ) -> None:
        """Send `each` bytes of the data after each header, and the rest after the last one.

        `more` says that another packet follows at once, so the peer need not be woken before it.
        """

    def receive(self, timeout: float) -> Arrivals | None:
        """Return what has arrived, sleeping up to `timeout` seconds for the first packet."""

    def rest(self) -> None:
        """Called every few seconds while nothing happens, to let go of buffers."""

    def close(self) -> None: ...


def bursts_of(start: int, step: int, lengths: Sequence[int], skipped: int = 0) -> list[Burst]:
    """Describe neighbouring buffers that hold a packet each, after `skipped` other bytes."""
    bursts = []
    for length, same in groupby(lengths):
        count = len(list(same))
        bursts.append((start + skipped, step, count, length - skipped))
        start += count * step
    return bursts
