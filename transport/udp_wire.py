"""A wire of one UDP socket. With Linux's segmentation offload, a call moves up to 64 KiB."""

from __future__ import annotations

import contextlib
import errno
import functools
import select
import socket
import struct
import sys
import time

import numpy as np

from .pool import Pool
from .wire import Arrivals, Bytes

# Linux's numbers, which the socket module lacks.
_UDP_SEGMENT, _UDP_GRO, _IP_MTU, _IP_MTU_DISCOVER = 103, 104, 14, 10
_IS_LINUX = sys.platform == "linux"

_IP_AND_UDP_HEADERS = 28
_USUAL_PATH_MTU = 1500
_MOST_SEGMENTS = 64
_MOST_BYTES_IN_A_SEND = 65_000
_BUFFER_BYTES = 1 << 16
_BUFFERS_IN_A_BATCH = 8
_POOL_BYTES = 1 << 20
# The kernel charges a packet for its buffer, rounded up to a power of two, and its bookkeeping.
_BOOKKEEPING_BYTES = 640
_CONTROL_BYTES = socket.CMSG_SPACE(4)


class UdpWire:
    def __init__(self, interface: str, mtu: int, socket_bytes: int | None, offload: bool) -> None:
        self._socket = link = socket.socket(type=socket.SOCK_DGRAM)
        link.setblocking(True)
        link.bind((interface, 0))
        self.address = f"{interface}:{link.getsockname()[1]}"
        for option in (socket.SO_RCVBUF, socket.SO_SNDBUF) if socket_bytes else ():
            with contextlib.suppress(OSError):
                link.setsockopt(socket.SOL_SOCKET, option, socket_bytes or 0)
        self._offloads = offload and _IS_LINUX
        self._plain_peers: set[str] = set()
        if _IS_LINUX:
            link.setsockopt(socket.IPPROTO_IP, _IP_MTU_DISCOVER, 0)  # A router may fragment.
            try:
                link.setsockopt(socket.IPPROTO_UDP, _UDP_SEGMENT, 0)
                link.setsockopt(socket.IPPROTO_UDP, _UDP_GRO, self._offloads)
            except OSError:
                self._offloads = False
        self._most_mtu = mtu
        self._longest = 0
        self._socket_bytes = link.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
        self._poller = select.poll()
        self._poller.register(link, select.POLLIN)
        self.pool = Pool(_BUFFER_BYTES, _POOL_BYTES)
        self._lent = self.pool.take(0)

    def mtu(self, peer: str) -> int:
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect(_parsed(peer))
            path = probe.getsockopt(socket.IPPROTO_IP, _IP_MTU) if _IS_LINUX else _USUAL_PATH_MTU
        mtu = min(self._most_mtu, path - _IP_AND_UDP_HEADERS)
        self._longest = max(self._longest, mtu)
        return mtu

    def make_room(self, packets: int) -> int:
        charge = (1 << (self._longest or self._most_mtu).bit_length()) + _BOOKKEEPING_BYTES
        return max(2, self._socket_bytes // charge)

    def send(self, peer: str, packet: bytes | memoryview) -> None:
        with contextlib.suppress(OSError):
            self._socket.sendto(packet, _parsed(peer))

    def send_many(self, peer: str, headers: Bytes, payloads: Bytes) -> None:
        count, before = headers.shape
        size = before + payloads.shape[1]
        each = min(_MOST_SEGMENTS, _MOST_BYTES_IN_A_SEND // size)
        taken = self.pool.take(1)
        flat = self.pool.rows[taken[0], : each * size]
        packets, view = flat.reshape(each, size), flat.data
        segment = [(socket.IPPROTO_UDP, _UDP_SEGMENT, struct.pack("H", size))]
        for first in range(0, count, each):
            rows = min(each, count - first)
            packets[:rows, :before] = headers[first : first + rows]
            packets[:rows, before:] = payloads[first : first + rows]
            if not self._send_together(peer, view[: rows * size], segment):
                for start in range(0, rows * size, size):
                    self.send(peer, view[start : start + size])
        self.pool.give_back(taken)

    def receive(self, timeout: float) -> Arrivals | None:
        if not self._poller.poll(timeout * 1000):
            if timeout:
                self._return_buffers()
                self.pool.shrink(time.monotonic())
            return None
        if not len(self._lent):
            self._lent = self.pool.take(_BUFFERS_IN_A_BATCH)
        memory, receive = self.pool.memory.data, self._socket.recvmsg_into
        offsets: list[int] = []
        lengths: list[int] = []
        for start in (self._lent * _BUFFER_BYTES).tolist():
            try:
                buffer = memory[start : start + _BUFFER_BYTES]
                size, control, _, _ = receive([buffer], _CONTROL_BYTES, socket.MSG_DONTWAIT)
            except OSError:  # Nothing more is there.
                break
            segment = int.from_bytes(control[0][2], sys.byteorder) if control else size or 1
            whole, rest = divmod(size, segment)
            offsets += range(start, start + size, segment)
            lengths += [segment] * whole + [rest] * bool(rest)
        return Arrivals(self.pool.memory, np.array(offsets, np.int64), np.array(lengths, np.int64))

    def close(self) -> None:
        self._socket.close()
        self._return_buffers()
        self.pool.close()

    def _send_together(
        self, peer: str, packets: memoryview, segment: list[tuple[int, int, bytes]]
    ) -> bool:
        if not self._offloads or peer in self._plain_peers:
            return False
        try:
            self._socket.sendmsg([packets], segment, 0, _parsed(peer))
        except OSError as error:
            if error.errno in (errno.EINVAL, errno.EMSGSIZE, errno.EIO):
                self._plain_peers.add(peer)  # Its path has narrowed, or its card cannot do it.
                return False
        return True

    def _return_buffers(self) -> None:
        self.pool.give_back(self._lent)
        self._lent = self._lent[:0]


def interface_towards(peer: str) -> str:
    """This machine's address on the route to a peer. Nothing is sent to find it."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect(_parsed(peer))
        return str(probe.getsockname()[0])


@functools.lru_cache(maxsize=4096)
def _parsed(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not port.isdecimal() or int(port) > 0xFFFF:
        raise OSError(f"{address!r} is not HOST:PORT")
    return host, int(port)
