"""The fetches from one server: what to ask for next, and what is lost. It has no IO or clock.

A block is cut into *messages* of at most 2 MiB, and each *ask* names ranges of a message's packets.
The server answers in order, so a packet is lost once later ones have overtaken it. Silence proves
less, since the server may only be waiting for a core: it is first *probed* with an ask for one
packet, whose answer overtakes whatever was lost.
"""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Callable

import numpy as np

from . import packets as p
from .congestion import CongestionWindow
from .reassembly import Ranges, Reassembly
from .session import Session

_MOST_MISMATCHES = 8
_PROBES = 2
# More than one ask is in flight, so that the server never waits for the next.
_ASKS_IN_A_WINDOW = 2
_LEAST_ASK = 8
_LEAST_MESSAGE = 128
# Above this, a buffer is worth getting from NumPy, which does not clear it.
_SMALL_BYTES = 64 << 10


class Fetch:
    """The fetch of one block. It ends with either `data` or `error`."""

    def __init__(self, name: bytes, offset: int, length: int) -> None:
        self.name = name
        self.offset = offset
        is_small = length < _SMALL_BYTES
        self.buffer = memoryview(bytearray(length)) if is_small else np.empty(length, "B").data
        self.size = length
        self.begun = self.open_messages = self.mismatches = 0
        self.data: memoryview | None = None
        self.error: str | None = None

    def has_ended(self) -> bool:
        return self.data is not None or self.error is not None


class Message:
    def __init__(self, peer: Peer, fetch: Fetch, token: int, start: int, length: int) -> None:
        self.peer, self.fetch, self.token = peer, fetch, token
        self.start, self.length = start, length
        each = peer.session.mtu - p.HEADER_BYTES
        self.parts = Reassembly(fetch.buffer[start : start + length], each)
        self.asks: list[_Ask] = []
        self.times_asked = 0


class _Ask:
    def __init__(
        self, serial: int, message: Message, ranges: Ranges, awaited: int, at: float
    ) -> None:
        self.serial, self.message, self.ranges = serial, message, ranges
        self.awaited, self.at = awaited, at
        self.is_answered = False
        self.overtaken_at: float | None = None


class Peer:
    def __init__(
        self,
        address: str,
        session: Session,
        messages: dict[int, Message],
        random_bytes: Callable[[int], bytes],
    ) -> None:
        """`messages` holds the open messages of all peers, by their tokens."""
        self.address = address
        self.session = session
        self.path = CongestionWindow()
        self.error: str | None = None
        self.awaited = 0
        self.resent = 0
        """Packets that were given up and asked for again."""
        self._messages = messages
        self._random_bytes = random_bytes
        self._unbegun = deque[Fetch]()
        self._unbegun_bytes = 0
        self._wanting: dict[Message, None] = {}
        self._asks = OrderedDict[int, _Ask]()
        self._serial = 0
        self._questions: list[bytes] = []
        self._outgoing: list[bytes] = []
        self._checked_at = self._quiet_since = float("-inf")

    @property
    def is_busy(self) -> bool:
        has_work = self._asks or self._unbegun or self._wanting or self._outgoing
        return bool(has_work or not self.session.key) and self.error is None

    @property
    def demand(self) -> int:
        """The number of packets that it could put to use, once its window has grown."""
        needed = self.awaited + self._unbegun_bytes // (self.session.mtu - p.HEADER_BYTES)
        needed += 2 * len(self._unbegun) + _LEAST_ASK
        for message in self._wanting:
            needed += message.parts.missing
        return min(needed, 2 * int(self.path.window))

    def add(self, fetch: Fetch) -> None:
        self._unbegun.append(fetch)
        self._unbegun_bytes += fetch.size

    def fail(self, reason: str) -> None:
        self.error = self.error or reason
        for message in [message for message in self._messages.values() if message.peer is self]:
            message.fetch.error = reason
            del self._messages[message.token]
        for fetch in self._unbegun:
            fetch.error = reason
        self._unbegun.clear()
        self._wanting.clear()
        self._asks.clear()
        self.awaited = 0

    # Answers

    def answered(self, message: Message, serial: int, end: int, now: float) -> None:
        """Note that packets of the message have been placed, the last of them before `end`."""
        self.session.answered()
        self._quiet_since = now
        serial = self._serial - ((self._serial - serial) & 0xFFFFFFFF)
        for ask in self._asks.values():
            if ask.serial >= serial:
                if ask.serial == serial and ask.message is message:
                    if not ask.is_answered:
                        ask.is_answered = True
                        self.path.measured(now - ask.at)
                    if end == ask.ranges[-1][1] and ask.overtaken_at is None:
                        ask.overtaken_at = now
                break
            if ask.overtaken_at is None:
                ask.overtaken_at = now
        for ask in tuple(message.asks):
            awaited = message.parts.awaited(ask.ranges)
            self.awaited -= ask.awaited - awaited
            ask.awaited = awaited
            if not awaited:
                message.asks.remove(ask)
                del self._asks[ask.serial]
        if not message.parts.missing:
            self._complete(message)

    def _complete(self, message: Message) -> None:
        parts, fetch = message.parts, message.fetch
        del self._messages[message.token]
        self._wanting.pop(message, None)
        fetch.open_messages -= 1
        if message.times_asked > 1:  # The server keeps nothing of a message that took one ask.
            self._sign(p.DONE, 0, p.TOKEN.pack(message.token))
        if not parts.is_intact:
            fetch.mismatches += 1
            self._begin(fetch, message.start, message.length)
            if fetch.mismatches > _MOST_MISMATCHES:
                self.fail("its data keeps arriving with the wrong checksum")
            return
        if parts.size < message.length:
            if fetch.begun < fetch.size:
                self._unbegun.remove(fetch)
                self._unbegun_bytes -= fetch.size - fetch.begun
            fetch.size = min(fetch.size, message.start + parts.size)
        if not fetch.open_messages and fetch.begun >= fetch.size:
            fetch.data = fetch.buffer[: fetch.size]

    # Time

    def deadline(self) -> float:
        """Return the time at which to `check` again. The oldest ask is the first to be due."""
        for ask in self._asks.values():
            if ask.overtaken_at is not None:
                return ask.overtaken_at + self.path.reordering
            return max(ask.at, self._quiet_since) + self.path.timeout
        return float("inf") if self.session.key else self._quiet_since + self.path.timeout

    def check(self, now: float) -> None:
        """Give up what is overdue, or the whole peer."""
        checked_at, self._checked_at = self._checked_at, now
        if self.session.key and not self._asks:
            return
        if checked_at == float("-inf"):
            self._greet(now)
        elif reason := self.session.waited(now - checked_at):
            self.fail(reason)
        while now >= self.deadline() and self.error is None:
            oldest = next(iter(self._asks.values()), None)
            if oldest and oldest.overtaken_at is not None:
                self._give_up(oldest, now)
            else:
                self._time_out(oldest, now)

    def _time_out(self, oldest: _Ask | None, now: float) -> None:
        self.path.timed_out()
        self._quiet_since = now
        if oldest is None or self.session.is_in_doubt:
            self._greet(now)
        if oldest and self.path.timeouts <= _PROBES:
            first = oldest.message.parts.first_awaited()
            self._question(oldest.message, [(first, first + 1)])
        else:  # The other peers need the room.
            for ask in list(self._asks.values()):
                self._give_up(ask, now)

    def _give_up(self, ask: _Ask, now: float) -> None:
        del self._asks[ask.serial]
        ask.message.asks.remove(ask)
        ask.message.parts.give_up(ask.ranges)
        self._wanting[ask.message] = None
        self.awaited -= ask.awaited
        self.resent += ask.awaited
        self.path.lost(ask.at, now)

    # Questions

    def ask(self, free: int, room: int, now: float) -> int:
        """Ask for more, if `free` of the wire's `room` allows. Return the packets asked for."""
        window = min(int(self.path.window), room)
        most, usual = min(free, window - self.awaited), max(_LEAST_ASK, window // _ASKS_IN_A_WINDOW)
        if most <= 0 or not self.session.key or (message := self._next_message(usual)) is None:
            return 0
        wanted = message.parts.wanted
        if most < min(wanted, usual, room // 2) and (self._asks or free < room):
            return 0  # Asking for each packet as its room is freed would cost a call for each.
        ranges, awaited = message.parts.ask(min(most, usual + _LEAST_ASK))
        if awaited == wanted:
            del self._wanting[message]
        self._question(message, ranges)
        ask = self._asks[self._serial] = _Ask(self._serial, message, ranges, awaited, now)
        message.asks.append(ask)
        self.awaited += awaited
        return awaited

    def flush(self) -> list[bytes]:
        """Return the packets to send. Questions share them, and have consecutive serial numbers."""
        if questions := self._questions:
            most = self.session.mtu - p.HEADER_BYTES - p.SIGNATURE_BYTES
            first, body = self._serial - len(questions) + 1, b""
            for serial, question in enumerate(questions, first):
                if len(body) + len(question) > most:
                    self._sign(p.ASK, first, body)
                    first, body = serial, b""
                body += question
            self._sign(p.ASK, first, body)
            questions.clear()
        outgoing, self._outgoing = self._outgoing, []
        return outgoing

    def _next_message(self, usual_ask: int) -> Message | None:
        while self._wanting:
            message = next(iter(self._wanting))
            if message.parts.wanted:
                return message
            del self._wanting[message]  # What was given up has come after all.
        if not self._unbegun:
            return None
        fetch = self._unbegun[0]
        # A message is whole fragments. If the path allows, it is no more than one ask brings.
        each = self.session.mtu - p.HEADER_BYTES
        longest = each * min(max(usual_ask - 1, _LEAST_MESSAGE), p.MAX_MESSAGE_BYTES // each)
        start, length = fetch.begun, min(longest, fetch.size - fetch.begun)
        fetch.begun += length
        self._unbegun_bytes -= length
        if fetch.begun == fetch.size:
            self._unbegun.popleft()
        return self._begin(fetch, start, length)

    def _begin(self, fetch: Fetch, start: int, length: int) -> Message:
        message = Message(self, fetch, int.from_bytes(self._random_bytes(8)), start, length)
        self._messages[message.token] = message
        self._wanting[message] = None
        fetch.open_messages += 1
        return message

    def _question(self, message: Message, ranges: Ranges) -> None:
        self._serial += 1
        message.times_asked += 1
        name, offset = message.fetch.name, message.fetch.offset + message.start
        text = p.QUESTION.pack(message.token, offset, message.length, len(name), len(ranges)) + name
        for first, end in ranges:
            text += p.RANGE.pack(first, end)
        self._questions.append(text)

    def _greet(self, now: float) -> None:
        self._quiet_since = now
        self._outgoing.append(self.session.hello)

    def _sign(self, kind: int, number: int, body: bytes) -> None:
        self._outgoing.append(p.signed(self.session.key, kind, number, self.session.number, body))
