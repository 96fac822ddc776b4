"""Many UDP packets in one system call, with Linux's `sendmmsg`, `recvmmsg` and offloads.

The kernel's structures are rows of NumPy arrays, so no Python object is made for a packet. With
segmentation offload a *message* is up to 64 KiB of packets of one size, which travel the stack
as one.
"""

from __future__ import annotations

import ctypes
import errno
import functools
import socket
import struct
import sys
from itertools import groupby

import numpy as np

from ..datagram.packets import HEADER_BYTES
from ..datagram.wire import Burst

UDP_SEGMENT, UDP_GRO = 103, 104
BUFFER_BYTES = 1 << 16

# The words of a `struct mmsghdr`.
_NAME, _NAME_BYTES, _VECTORS, _VECTOR_COUNT, _CONTROL, _CONTROL_BYTES, _FLAGS, _BYTES = range(8)
_MESSAGE_BYTES, _CONTROL_SPACE = 64, 24
_MOST_SEGMENTS = 64
_MOST_MESSAGE_BYTES = 65_000
_MOST_PACKETS = 1024
_REFUSALS = errno.EINVAL, errno.EMSGSIZE, errno.EIO
_DONT_WAIT, _TRUNCATED = int(socket.MSG_DONTWAIT), int(socket.MSG_TRUNC)


@functools.cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.sendmmsg.argtypes = ctypes.c_int, ctypes.c_void_p, ctypes.c_uint, ctypes.c_int
    libc.recvmmsg.argtypes = *libc.sendmmsg.argtypes, ctypes.c_void_p
    return libc


def are_available(descriptor: int) -> bool:
    """Try the calls on an empty batch, as a sandbox may lack them even on Linux."""
    if sys.platform != "linux" or sys.byteorder != "little" or sys.maxsize <= 2**32:
        return False
    try:
        libc = _libc()
    except AttributeError:
        return False
    sent = libc.sendmmsg(descriptor, None, 0, 0)
    return not (sent or libc.recvmmsg(descriptor, None, 0, _DONT_WAIT, None))


def _address(array: np.typing.NDArray[np.generic]) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


class Sender:
    """Sends packets of one size, gathering each payload from where it lies.

    All that does not change from one batch to the next is laid out once.
    """

    def __init__(self, descriptor: int, payload_bytes: int, offload: bool) -> None:
        self._descriptor, self._each = descriptor, payload_bytes
        size, counting = HEADER_BYTES + payload_bytes, np.arange(_MOST_PACKETS)
        self._segments = _segments(size) if offload else 1
        self._headers = np.zeros(_MOST_PACKETS * HEADER_BYTES, np.uint8)
        self._name = np.zeros(16, np.uint8)
        self._control = np.array([18, socket.IPPROTO_UDP | UDP_SEGMENT << 32, size], np.int64)
        vectors = np.zeros((_MOST_PACKETS, 4), np.int64)
        vectors[:, 0] = _address(self._headers) + counting * HEADER_BYTES
        vectors[:, 1], vectors[:, 3] = HEADER_BYTES, payload_bytes
        self._steps, self._starts = counting * payload_bytes, vectors[:, 2]
        self._lengths = vectors[:, 3].data
        firsts = counting[:: self._segments]
        messages = np.zeros((len(firsts), 8), np.int64)
        messages[:, _NAME], messages[:, _NAME_BYTES] = _address(self._name), 16
        messages[:, _VECTORS] = _address(vectors) + firsts * vectors.strides[0]
        messages[:, _VECTOR_COUNT] = 2 * self._segments
        messages[:, _CONTROL] = _address(self._control)
        messages[:, _CONTROL_BYTES] = self._control.nbytes if self._segments > 1 else 0
        self._vector_counts, self._place = messages[:, _VECTOR_COUNT].data, _address(messages)

    def send(self, peer: tuple[str, int], headers: bytearray, data: memoryview) -> bool:
        """Return False if the path or the card refuses offload. Other failures count as losses."""
        self._name.data[:] = _socket_address(peer)
        for first in range(0, len(headers) // HEADER_BYTES, _MOST_PACKETS):
            end = first + _MOST_PACKETS
            some = headers[first * HEADER_BYTES : end * HEADER_BYTES]
            if self._send(some, data[first * self._each : end * self._each]) in _REFUSALS:
                return self._segments == 1
        return True

    def _send(self, headers: bytearray, data: memoryview) -> int:
        last = len(headers) // HEADER_BYTES - 1
        last_message, last_segment = divmod(last, self._segments)
        self._headers.data[: len(headers)] = headers
        np.add(self._steps, _address(np.frombuffer(data, np.uint8)), self._starts)
        self._lengths[last] = len(data) - last * self._each
        self._vector_counts[last_message] = 2 * (last_segment + 1)
        try:
            sent = 0
            while sent <= last_message:
                start = self._place + sent * _MESSAGE_BYTES
                done = _libc().sendmmsg(self._descriptor, start, last_message + 1 - sent, 0)
                if done < 0 and ctypes.get_errno() != errno.EINTR:
                    return ctypes.get_errno()
                sent += max(done, 0)
            return 0
        finally:
            self._lengths[last], self._vector_counts[last_message] = self._each, 2 * self._segments


@functools.lru_cache(maxsize=4096)
def _socket_address(peer: tuple[str, int]) -> bytes:
    host = socket.inet_aton(socket.gethostbyname(peer[0]))
    return struct.pack("<H", socket.AF_INET) + struct.pack("!H4s8x", peer[1], host)


class Receiver:
    """Reads into the same `count` buffers each time, which lie end to end from `address` on."""

    def __init__(self, descriptor: int, address: int, count: int, usual_packet_bytes: int) -> None:
        self._descriptor, self._address, self._count = descriptor, address, count
        self._vectors = np.zeros((count, 2), np.int64)
        controls = np.zeros((count, _CONTROL_SPACE // 8), np.int64)
        messages = np.zeros((count, 8), np.int64)
        messages[:, _VECTORS] = _address(self._vectors) + np.arange(count) * 16
        messages[:, _VECTOR_COUNT], messages[:, _CONTROL_BYTES] = 1, _CONTROL_SPACE
        messages[:, _CONTROL] = _address(controls) + np.arange(count) * _CONTROL_SPACE
        self._place = _address(messages)
        self._sizes, self._flags = messages[:, _BYTES].data, messages[:, _FLAGS].data
        self._segment_sizes = controls.view(np.int32)[:, 4].data
        self._messages, self._controls = messages.data.cast("B"), controls.data.cast("B")
        self._blank_messages, self._blank_controls = messages.tobytes(), controls.tobytes()
        # If full messages fill their buffers, a whole batch is evenly spaced and copied at once.
        self._lay_out(_segments(usual_packet_bytes) * usual_packet_bytes)

    def receive(self) -> list[Burst]:
        self._messages[:], self._controls[:] = self._blank_messages, self._blank_controls
        count = _libc().recvmmsg(self._descriptor, self._place, self._count, _DONT_WAIT, None)
        bursts: list[Burst] = []
        start, step, some = 0, self._buffer_bytes, slice(max(count, 0))
        messages = zip(self._sizes[some], self._segment_sizes[some], self._flags[some], strict=True)
        for (size, segment, flags), same in groupby(messages):
            number = len(list(same))
            whole, rest = divmod(size, segment) if segment else (0, size)
            if flags & _TRUNCATED:
                rest = 0
                self._lay_out(BUFFER_BYTES)
            if not segment:
                bursts.append((start, step, number, rest))
            elif whole * segment == step:
                bursts.append((start, segment, number * whole, segment))
            else:
                for at in range(start, start + number * step, step):
                    bursts += (at, segment, whole, segment), (at + whole * segment, 0, 1, rest)
            start += number * step
        return bursts

    def _lay_out(self, buffer_bytes: int) -> None:
        self._buffer_bytes = buffer_bytes
        self._vectors[:, 0] = self._address + np.arange(self._count) * buffer_bytes
        self._vectors[:, 1] = buffer_bytes


def _segments(packet_bytes: int) -> int:
    return min(_MOST_SEGMENTS, _MOST_MESSAGE_BYTES // packet_bytes)
