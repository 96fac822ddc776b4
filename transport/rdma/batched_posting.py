"""Posts and polls a whole batch in one C call, with the requests laid out in NumPy arrays.

libibverbs exports no such calls: they are inline, and go through the device's table of functions.
"""

from __future__ import annotations

import ctypes
import os
from array import array

import numpy as np

from ..datagram.buffer_pool import BufferPool
from . import c_layout as layout
from .queues import BATCH, SEND, SIGNALLED, SOLICITED, Queues, Route

_Post = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
_Poll = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)


class _Chain:
    """Requests that are linked once. A shorter batch starts further along."""

    def __init__(self, request: np.dtype[np.void], function: int, pair: int) -> None:
        self.requests = requests = np.zeros(BATCH, request)
        segments = np.zeros(BATCH, layout.SEGMENT)
        starts = requests.ctypes.data + np.arange(BATCH) * requests.itemsize
        requests["next"][:-1] = starts[1:]
        requests["sg_list"] = segments.ctypes.data + np.arange(BATCH) * segments.itemsize
        requests["num_sge"] = 1
        self._starts = starts.tolist()
        # Views of the fields cost a fraction of what NumPy's indexing does.
        raw = segments.view(np.uint8).data
        self._addresses, halves = raw.cast("Q")[::2], raw.cast("I")
        self._lengths, self._keys = halves[2::4], halves[3::4]
        self._function, self._pair = _Post(function), pair
        self._refused = ctypes.pointer(ctypes.c_void_p())

    def post(self, pool: BufferPool, buffers: range, length: int, last_length: int) -> None:
        first, some = BATCH - len(buffers), slice(buffers.start, buffers.stop)
        self._addresses[first:] = pool.addresses[some]
        self._keys[first:] = pool.lkeys[some]
        if len(buffers) > 1:
            self._lengths[first:] = array("I", [length]) * len(buffers)
        self._lengths[-1] = last_length
        if error := self._function(self._pair, self._starts[first], self._refused):
            raise OSError(abs(error), os.strerror(abs(error)))


class BatchedPosting:
    """Implements `verbs.Posting`."""

    def __init__(self, queues: Queues, any_route: Route) -> None:
        """Raises LayoutError if the layout of pyverbs' objects cannot be confirmed."""
        self._at = at = layout.find_pointers(queues, any_route)
        self._sends = _Chain(layout.SEND_REQUEST, at.post_send, at.pair)
        self._sends.requests["opcode"] = SEND
        self._flags = self._sends.requests["send_flags"].data
        self._route: Route | None = None
        self._receives = _Chain(layout.RECEIVE_REQUEST, at.post_recv, at.pair)
        self._poll_cq = _Poll(at.poll_cq)
        done = np.zeros(BATCH, layout.COMPLETION)
        self._done = done.ctypes.data
        self._statuses = done["status"].data
        self._lengths = done["byte_len"].data

    def post_sends(
        self, pool: BufferPool, buffers: range, lengths: tuple[int, int], route: Route, wakes: bool
    ) -> None:
        if route is not self._route:
            self._route, requests = route, self._sends.requests
            handle = ctypes.c_uint64.from_address(id(route.handle) + self._at.handle_offset)
            requests["ah"] = handle.value
            requests["remote_qpn"] = route.address.queue_pair
            requests["remote_qkey"] = route.address.qkey
        self._flags[-1] = SIGNALLED | SOLICITED * wakes
        self._sends.post(pool, buffers, *lengths)

    def post_receives(self, pool: BufferPool, buffers: range) -> None:
        self._receives.post(pool, buffers, pool.buffer_bytes, pool.buffer_bytes)

    def poll_sends(self) -> int:
        return self._poll(self._at.sent, BATCH)

    def poll_receives(self, most: int) -> list[int]:
        return self._lengths[: self._poll(self._at.received, most)].tolist()

    def _poll(self, queue: int, most: int) -> int:
        count: int = self._poll_cq(queue, most, self._done)
        if count < 0 or any(self._statuses[:count]):
            raise OSError("a work request has failed")
        return count
