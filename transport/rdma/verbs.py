"""A wire of one RDMA queue pair, which reaches every peer with unreliable datagrams.

Receive buffers are posted a batch of neighbours at a time. A card fills them in the order of their
posting, so the packets of one answer lie evenly spaced, and none needs an object of its own.
"""

from __future__ import annotations

import contextlib
import time
from collections import OrderedDict, deque
from typing import Protocol

from ..datagram.buffer_pool import BufferPool, lockable_bytes
from ..datagram.packets import HEADER_BYTES
from ..datagram.strided import copy_pieces
from ..datagram.wire import Arrivals, Burst, bursts_of
from .address import Address
from .batched_posting import BatchedPosting
from .c_layout import LayoutError
from .chained_posting import ChainedPosting
from .ports import Port
from .queues import BATCH, Queues, Route

_ROUTING_HEADER_BYTES = 40
# This limit holds whatever the port's MTU, since a packet that does not fit stops the queue pair.
_LONGEST_PACKET = 4096
_RECEIVE_BUFFER_BYTES = _LONGEST_PACKET + 64
# Together they fit the usual memlock limit of 8 MiB.
_SEND_BUFFERS, _RECEIVE_BUFFERS = 4 * BATCH, 18 * BATCH
# Room is freed, and more is asked for, after at most this many batches have been read.
_BATCHES_AT_ONCE = 2
_MOST_ROUTES = 1024
_STALL_SECONDS = 10.0


class Posting(Protocol):
    """Posts up to `BATCH` buffers in a call. After an OSError, the queue pair must be restarted."""

    def post_sends(
        self, pool: BufferPool, buffers: range, lengths: tuple[int, int], route: Route, wakes: bool
    ) -> None:
        """`lengths` are the usual one and the last. Only the last send `wakes` the peer.

        Only the last is signalled, too, because sends complete in order.
        """

    def post_receives(self, pool: BufferPool, buffers: range) -> None: ...

    def poll_sends(self) -> int:
        """Return how many more calls of `post_sends` have completed."""

    def poll_receives(self, most: int) -> list[int]:
        """Return how many bytes each of the next filled buffers holds."""


class VerbsWire:
    def __init__(self, port: Port, batched: bool = True) -> None:
        # There are two pools, so that posted receives can never use up the send buffers.
        lockable = lockable_bytes()
        send_bytes = min(_SEND_BUFFERS * _LONGEST_PACKET, lockable // 5)
        receive_bytes = min(_RECEIVE_BUFFERS * _RECEIVE_BUFFER_BYTES, lockable - send_bytes)
        self._most_posted = max(1, receive_bytes // _RECEIVE_BUFFER_BYTES // BATCH) * BATCH
        self.queues = queues = Queues(port, _SEND_BUFFERS, self._most_posted)
        self.address = str(queues.address)
        self.send_pool = BufferPool(_LONGEST_PACKET, send_bytes, queues.register)
        self.receive_pool = BufferPool(_RECEIVE_BUFFER_BYTES, receive_bytes, queues.register)
        self._routes = OrderedDict[str, Route]()
        self._sending = deque[range]()
        self._receiving = deque[range]()
        self._read = 0
        """The buffers of the first posted batch that have been filled and read."""
        self._lent: list[range] = []
        self._wanted = self._posted = 0
        self._is_closed = False
        with contextlib.ExitStack() as undo:
            undo.callback(self.close)
            self.posting = self._posting(batched)
            undo.pop_all()

    def mtu(self, peer: str) -> int:
        return min(self.queues.address.mtu, self._route(peer).address.mtu)

    def make_room(self, packets: int) -> int:
        self._check_open()
        self._wanted = packets
        try:
            self._post_receives()
        except OSError:
            self._restart()
        return self._posted

    def send(self, peer: str, packet: bytes) -> None:
        if not (route := self._usable_route(peer, len(packet))):
            return
        try:
            if buffers := self._send_buffers(1):
                start = buffers.start * _LONGEST_PACKET
                self.send_pool.memory[start : start + len(packet)] = packet
                self.posting.post_sends(self.send_pool, buffers, (0, len(packet)), route, True)
        except OSError:
            self._restart()

    def send_many(
        self, peer: str, headers: bytearray, data: memoryview, each: int, more: bool = False
    ) -> None:
        if not (route := self._usable_route(peer, HEADER_BYTES + each)):
            return
        heads, step = memoryview(headers), _LONGEST_PACKET
        try:
            while heads and (buffers := self._send_buffers(len(heads) // HEADER_BYTES)):
                count, target = len(buffers), self.send_pool.memory[buffers.start * step :]
                copy_pieces(target, step, heads, HEADER_BYTES, count, HEADER_BYTES)
                copy_pieces(target[HEADER_BYTES:], step, data, each, count - 1, each)
                last = data[(count - 1) * each : count * each]
                target[(count - 1) * step + HEADER_BYTES :][: len(last)] = last
                lengths = HEADER_BYTES + each, HEADER_BYTES + len(last)
                heads, data = heads[count * HEADER_BYTES :], data[count * each :]
                wakes = bool(heads) or not more
                self.posting.post_sends(self.send_pool, buffers, lengths, route, wakes)
        except OSError:
            self._restart()

    def receive(self, timeout: float) -> Arrivals | None:
        self._check_open()
        deadline = time.monotonic() + timeout
        try:
            self._post_receives()
            while not (bursts := self._filled()):
                if (left := deadline - time.monotonic()) <= 0:
                    return None
                self.queues.received.wait(left)
        except OSError:
            self._restart()
            return None
        return self.receive_pool.memory, bursts

    def rest(self) -> None:
        self._check_open()
        if self._posted and not self._wanted:
            self._restart()  # There is no other way to take posted buffers back.
        self._return_lent()
        self._shrink(time.monotonic())

    def close(self) -> None:
        self._is_closed = True
        # The queue pair closes first, so that the card lets go of the buffers.
        self.queues.pair.close()
        self.send_pool.close()
        self.receive_pool.close()
        self.queues.close()

    def _filled(self) -> list[Burst]:
        bursts: list[Burst] = []
        while self._receiving and len(self._lent) < _BATCHES_AT_ONCE:
            unread = self._receiving[0][self._read :]
            if lengths := self.posting.poll_receives(len(unread)):
                start, step = unread.start * _RECEIVE_BUFFER_BYTES, _RECEIVE_BUFFER_BYTES
                bursts += bursts_of(start, step, lengths, _ROUTING_HEADER_BYTES)
                self._posted -= len(lengths)
                self._read += len(lengths)
            if len(lengths) < len(unread):
                break
            self._lent.append(self._receiving.popleft())
            self._read = 0
        return bursts

    def _return_lent(self) -> None:
        while self._lent:
            self.receive_pool.give_back(self._lent.pop())

    def _usable_route(self, peer: str, length: int) -> Route | None:
        try:
            return self._route(peer) if length <= self.queues.address.mtu else None
        except OSError:
            return None

    def _check_open(self) -> None:
        if self._is_closed:  # The batches' pointers now lead to freed memory.
            raise OSError("the wire is closed")

    def _posting(self, batched: bool) -> Posting:
        if batched:
            with contextlib.suppress(LayoutError):
                return BatchedPosting(self.queues, self._route(self.address))
        return ChainedPosting(self.queues)

    def _route(self, peer: str) -> Route:
        self._check_open()
        if route := self._routes.get(peer):
            self._routes.move_to_end(peer)
            return route
        route = self._routes[peer] = self.queues.route(Address.parse(peer))
        if len(self._routes) > _MOST_ROUTES:
            try:
                # Unfinished sends may be using the handle that is about to be closed.
                while self._sending:
                    self._await_send()
            except OSError:
                self._restart()
            self._routes.popitem(last=False)[1].handle.close()
        return route

    def _post_receives(self) -> None:
        self._return_lent()
        while self._posted < self._wanted and self._posted + BATCH <= self._most_posted:
            if not (buffers := self.receive_pool.take(BATCH)):
                return
            self._receiving.append(buffers)
            self._posted += len(buffers)
            self.posting.post_receives(self.receive_pool, buffers)

    def _send_buffers(self, most: int) -> range:
        """Take send buffers. The result is empty only if no memory at all can be pinned."""
        self._reclaim()
        while not (buffers := self.send_pool.take(min(most, BATCH))) and self._sending:
            self._await_send()
        if buffers:
            self._sending.append(buffers)
        return buffers

    def _reclaim(self) -> int:
        completed = self.posting.poll_sends() if self._sending else 0
        for _ in range(completed):
            self.send_pool.give_back(self._sending.popleft())
        return completed

    def _await_send(self) -> None:
        deadline = time.monotonic() + _STALL_SECONDS
        while not self._reclaim():
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError("the card has stopped sending")
            self.queues.sent.wait(left)

    def _shrink(self, now: float) -> None:
        try:
            self._reclaim()
        except OSError:
            self._restart()
        self.send_pool.shrink(now)
        self.receive_pool.shrink(now)

    def _restart(self) -> None:
        """Restart the queue pair after a failed request. The protocol sees only lost packets."""
        self.queues.restart()
        while self._sending:
            self.send_pool.give_back(self._sending.popleft())
        while self._receiving:
            self.receive_pool.give_back(self._receiving.popleft())
        self._posted = self._read = 0
        self._post_receives()
