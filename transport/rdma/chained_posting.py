"""Posts and polls with only what pyverbs makes public. This is slower than `batched_posting`.

The requests are reused, because making one is slow and pyverbs never frees all of it.
"""

from __future__ import annotations

import itertools
from typing import Any

from pyverbs.wr import SGE, RecvWR, SendWR

from ..datagram.buffer_pool import BufferPool
from .queues import BATCH, SEND, SIGNALLED, SOLICITED, Completions, Queues, Route, as_os_error


class ChainedPosting:
    """Implements `verbs.Posting`."""

    def __init__(self, queues: Queues) -> None:
        self._queues = queues
        self._segments = [SGE(0, 0, 0) for _ in range(BATCH)]
        self._sends = [SendWR(opcode=SEND, num_sge=1, sg=[s], send_flags=0) for s in self._segments]
        for request, segment in zip(self._sends, self._segments, strict=True):
            request.sg_list = segment  # The constructor took a copy.
        for request, following in itertools.pairwise(self._sends):
            request.next_wr = following
        self._receives: dict[tuple[int, bool], tuple[int, Any]] = {}

    def post_sends(
        self, pool: BufferPool, buffers: range, lengths: tuple[int, int], route: Route, wakes: bool
    ) -> None:
        first = BATCH - len(buffers)
        self._sends[-1].send_flags = SIGNALLED | SOLICITED * wakes
        for at, buffer in enumerate(buffers, first):
            segment = self._segments[at]
            segment.addr, segment.lkey = pool.addresses[buffer], pool.lkeys[buffer]
            segment.length = lengths[buffer == buffers[-1]]
            self._sends[at].set_wr_ud(route.handle, route.address.queue_pair, route.address.qkey)
        with as_os_error():
            self._queues.pair.post_send(self._sends[first])

    def post_receives(self, pool: BufferPool, buffers: range) -> None:
        following = None
        for buffer in reversed(buffers):
            # A link cannot be undone, so a buffer has a second request for the end of a chain.
            name, key = (buffer, following is None), pool.lkeys[buffer]
            known_key, request = self._receives.get(name, (None, None))
            if request is None or known_key != key:
                segment = SGE(pool.addresses[buffer], pool.buffer_bytes, key)
                request = RecvWR(buffer, 1, [segment])
                self._receives[name] = key, request
            if following is not None:
                request.next_wr = following
            following = request
        with as_os_error():
            self._queues.pair.post_recv(following)

    def poll_sends(self) -> int:
        return len(_poll(self._queues.sent, BATCH))

    def poll_receives(self, most: int) -> list[int]:
        return [each.byte_len for each in _poll(self._queues.received, most)]


def _poll(completions: Completions, most: int) -> list[Any]:
    with as_os_error():
        done: list[Any] = completions.queue.poll(most)[1]
    if any(each.status for each in done):
        raise OSError("a work request has failed")
    return done
