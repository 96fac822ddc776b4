"""The serving side of the datagram protocol. It has no clock, and no IO but the wire it is given.

The responder sends only what an ask names, and only to the address that a signed greeting gave.
Every ask says all that is needed to answer it, so anything remembered here may be forgotten at any
time.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

from xxhash import xxh3_128_digest

from . import packets as p
from .wire import Arrivals, Wire

Read = Callable[[str, int, int], bytes]

_MOST_SESSIONS = 4096
_MOST_WAITING_ASKS = 1024
_MOST_HELD_BYTES = 128 << 20
HOLD_SECONDS = 5.0


class _Session(NamedTuple):
    address: str
    key: bytes
    fragment_bytes: int


class _Held(NamedTuple):
    data: memoryview
    at: float


class Responder:
    def __init__(self, secret: bytes, epoch: bytes, read: Read, wire: Wire) -> None:
        """`epoch` is 16 bytes that no earlier server has used, so that asks signed for one fail.

        While `read` runs, `receive` may be called.
        """
        self.held_bytes = 0
        self._secret = secret
        self._epoch = epoch
        self._read = read
        self._wire = wire
        self._sessions = OrderedDict[int, _Session]()
        self._asks = OrderedDict[int, dict[bytes, int]]()
        self._held = OrderedDict[tuple[int, int], _Held]()

    @property
    def has_asks(self) -> bool:
        return bool(self._asks)

    def receive(self, arrivals: Arrivals) -> None:
        """Answer greetings at once. Asks wait for `answer`."""
        for kind, _, serial, subject, packet, _, _, length in p.read(arrivals):
            session = self._sessions.get(subject)
            if kind == p.HELLO:
                self._welcome(subject, packet[:length])
            elif session and (body := p.opened(session.key, packet[:length])):
                self._sessions.move_to_end(subject)
                if kind == p.ASK:
                    self._queue(subject, serial, bytes(body))
                elif kind == p.DONE and len(body) == p.TOKEN.size:
                    self._drop((subject, p.TOKEN.unpack(body)[0]))

    def answer(self, now: float) -> None:
        """Answer one ask. Sessions take turns, so a slow disk makes none think the server dead."""
        subject, waiting = self._asks.popitem(last=False)
        question = next(iter(waiting))
        serial = waiting.pop(question)
        if waiting:
            self._asks[subject] = waiting
        if session := self._sessions.get(subject):
            self._answer(subject, session, serial, question, now)

    def expire(self, now: float) -> None:
        while self._held:
            name, oldest = next(iter(self._held.items()))
            if now - oldest.at < HOLD_SECONDS and self.held_bytes <= _MOST_HELD_BYTES:
                return
            self._drop(name)

    def _welcome(self, subject: int, hello: memoryview) -> None:
        body = p.opened(p.key_of(self._secret), hello)
        if body is None or len(body) <= p.GREETING.size:
            return
        nonce, mtu = p.GREETING.unpack_from(body)
        try:
            address = str(body[p.GREETING.size :], "utf-8")
            mtu = min(mtu, self._wire.mtu(address))
        except (OSError, ValueError):
            return
        if mtu < p.MIN_MTU:
            return
        key = p.key_of(self._secret, nonce, self._epoch)
        # A repeated greeting must get the first one's answer, whatever the path does meanwhile.
        session = self._sessions.setdefault(subject, _Session(address, key, mtu - p.HEADER_BYTES))
        if len(self._sessions) > _MOST_SESSIONS:
            self._sessions.popitem(last=False)
        agreed = p.GREETING.pack(self._epoch, session.fragment_bytes + p.HEADER_BYTES)
        welcome = p.signed(p.key_of(self._secret, nonce), p.WELCOME, 0, subject, agreed)
        self._wire.send(address, welcome)

    def _queue(self, subject: int, serial: int, body: bytes) -> None:
        start = 0
        while start + p.QUESTION.size <= len(body):
            _, _, length, name_bytes, ranges = p.QUESTION.unpack_from(body, start)
            end = start + p.QUESTION.size + name_bytes + ranges * p.RANGE.size
            if end > len(body) or length > p.MAX_MESSAGE_BYTES:
                return
            waiting = self._asks.setdefault(subject, {})
            if len(waiting) < _MOST_WAITING_ASKS:
                waiting.setdefault(body[start:end], serial)  # A repeated ask is answered once.
            start, serial = end, serial + 1

    def _answer(
        self, subject: int, session: _Session, serial: int, question: bytes, now: float
    ) -> None:
        token, offset, length, name_bytes, _ = p.QUESTION.unpack_from(question)
        name_end = p.QUESTION.size + name_bytes
        ranges = list(p.RANGE.iter_unpack(question[name_end:]))
        address, key, each = session
        if held := self._drop((subject, token)):
            data = held.data
        else:
            try:
                name = question[p.QUESTION.size : name_end].decode()
                data = memoryview(self._read(name, offset, length))
            except (OSError, ValueError, OverflowError):
                data = memoryview(b"")  # To the client, a file that cannot be read is gone.
        fragments = p.fragments_in(length, each)
        if held or ranges != [(0, fragments + 1)]:
            self._held[subject, token] = _Held(data, now)
            self.held_bytes += len(data)
            self.expire(now)
        present = min(fragments, -(-len(data) // each))
        # The summary also stands in for the fragments that a short file lacks.
        wants_summary = bool(ranges) and ranges[-1][1] > present
        for first, end in ranges:
            if first < (end := min(end, present)):
                headers = p.data_headers(token, serial, first, end - first)
                some = data[first * each : end * each]
                self._wire.send_many(address, headers, some, each, wants_summary)
        if wants_summary:  # It goes last, so that the client copies while the checksum is made.
            summary = p.SIZE_AND_CHECKSUM.pack(len(data), xxh3_128_digest(data))
            summary += data[fragments * each :]
            self._wire.send(address, p.signed(key, p.SUMMARY, serial, token, summary))

    def _drop(self, name: tuple[int, int]) -> _Held | None:
        held = self._held.pop(name, None)
        self.held_bytes -= len(held.data) if held else 0
        return held
