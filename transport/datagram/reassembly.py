"""Puts the packets of one message in their places, in whatever order they come.

A message's packets are numbered: first its fragments, and last its summary.
"""

from __future__ import annotations

from xxhash import xxh3_128_digest

from .packets import MAX_RANGES, SIZE_AND_CHECKSUM, fragments_in
from .strided import copy_pieces

Ranges = list[tuple[int, int]]

_WANTED, _ASKED, _HERE = b"\0", b"\1", b"\2"


class Reassembly:
    __slots__ = "_checksum", "_destination", "_fragment_bytes", "_states", "missing", "size"

    def __init__(self, destination: memoryview, fragment_bytes: int) -> None:
        """The message may turn out shorter than `destination`."""
        self._destination = destination
        self._fragment_bytes = fragment_bytes
        self.missing = fragments_in(len(destination), fragment_bytes) + 1
        self._states = bytearray(self.missing)
        self.size = -1
        self._checksum = b""

    @property
    def wanted(self) -> int:
        """The number of packets that are neither here nor asked for."""
        return self._states.count(_WANTED)

    @property
    def is_intact(self) -> bool:
        return xxh3_128_digest(self._destination[: self.size]) == self._checksum

    def ask(self, most: int) -> tuple[Ranges, int]:
        """Mark the first wanted packets as asked for. Return their ranges and their number."""
        states, ranges, count = self._states, [], 0
        first = states.find(_WANTED)
        while first >= 0:
            some = states[first : first + most - count]
            length = len(some) - len(some.lstrip(_WANTED))
            states[first : first + length] = _ASKED * length
            ranges.append((first, first + length))
            count += length
            if count == most or len(ranges) == MAX_RANGES:
                break
            first = states.find(_WANTED, first + length)
        return ranges, count

    def awaited(self, ranges: Ranges) -> int:
        count = 0
        for first, end in ranges:
            count += self._states.count(_ASKED, first, end)
        return count

    def first_awaited(self) -> int:
        return self._states.index(_ASKED)

    def give_up(self, ranges: Ranges) -> None:
        for first, end in ranges:
            self._states[first:end] = self._states[first:end].replace(_ASKED, _WANTED)

    def summarise(self, summary: memoryview) -> int:
        """Take the body of a summary, and return the number after the summary's own."""
        states, each = self._states, self._fragment_bytes
        if self.size < 0 and len(summary) >= SIZE_AND_CHECKSUM.size:
            size, checksum = SIZE_AND_CHECKSUM.unpack_from(summary)
            rest = summary[SIZE_AND_CHECKSUM.size :]
            if len(rest) <= size <= len(self._destination):
                self.size, self._checksum = size, checksum
                self._destination[size - len(rest) : size] = rest
                # The fragments beyond the end of a short file will not come.
                self._mark_here(min(-(-size // each), len(states) - 1), len(states))
        return len(states)

    def place(self, first: int, payloads: memoryview, step: int, count: int, length: int) -> None:
        """Copy fragments in. Duplicates and misfits are dropped."""
        states, each = self._states, self._fragment_bytes
        start, end = first * each, first + count
        if length > each or (length < each and count > 1) or end >= len(states):
            return
        if start + count * length > len(self._destination):
            return
        if states.find(_HERE, first, end) < 0:
            copy_pieces(self._destination[start:], each, payloads, step, count, length)
            self._mark_here(first, end)
        elif count > 1 and states.count(_HERE, first, end) < count:
            for piece in range(count):
                self.place(first + piece, payloads[piece * step :], step, 1, length)

    def _mark_here(self, first: int, end: int) -> None:
        self.missing -= end - first - self._states.count(_HERE, first, end)
        self._states[first:end] = _HERE * (end - first)
