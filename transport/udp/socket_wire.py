"""A wire of one UDP socket: in batches on Linux, and a call for each packet elsewhere."""

from __future__ import annotations

import contextlib
import functools
import select
import socket
import sys
import time

import numpy as np

from ..datagram.buffer_pool import BufferPool
from ..datagram.wire import Arrivals, Bytes
from . import mmsg as batches

# Linux's numbers, which the socket module lacks.
_IP_MTU, _IP_MTU_DISCOVER = 14, 10
_IS_LINUX = sys.platform == "linux"

_IP_AND_UDP_HEADERS = 28
_USUAL_PATH_MTU = 1500
_BUFFERS = 64
# The kernel charges a packet for its buffer, rounded up to a power of two, and its bookkeeping.
_BOOKKEEPING_BYTES = 640


class UdpWire:
    def __init__(
        self, interface: str, port: int, mtu: int, socket_bytes: int | None, batched: bool
    ) -> None:
        self._socket = link = socket.socket(type=socket.SOCK_DGRAM)
        link.setblocking(True)
        try:
            link.bind((interface, port))
        except OSError:
            link.close()
            raise
        self.address = f"{interface}:{link.getsockname()[1]}"
        for option in (socket.SO_RCVBUF, socket.SO_SNDBUF) if socket_bytes else ():
            with contextlib.suppress(OSError):
                link.setsockopt(socket.SOL_SOCKET, option, socket_bytes or 0)
        self._offloads = batched and batches.ARE_AVAILABLE
        self._sender = batches.Sender(link.fileno()) if self._offloads else None
        self._receiver: batches.Receiver | None = None
        self._plain_peers: set[str] = set()
        if _IS_LINUX:
            # This lets a router fragment the packets.
            link.setsockopt(socket.IPPROTO_IP, _IP_MTU_DISCOVER, 0)
        if self._offloads:
            try:
                link.setsockopt(socket.IPPROTO_UDP, batches.UDP_SEGMENT, 0)
                link.setsockopt(socket.IPPROTO_UDP, batches.UDP_GRO, 1)
            except OSError:
                self._offloads = False
        self._most_mtu = mtu
        self._longest = 0
        self._socket_bytes = link.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
        self._poller = select.poll()
        self._poller.register(link, select.POLLIN)
        self.pool = BufferPool(batches.BUFFER_BYTES, _BUFFERS * batches.BUFFER_BYTES)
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
        if self._sender is None:
            for packet in np.hstack([headers, payloads]):
                self.send(peer, packet.data)
            return
        offload = self._offloads and peer not in self._plain_peers
        if not self._sender.send(_parsed(peer), headers, payloads, offload):
            self._plain_peers.add(peer)
            self.send_many(peer, headers, payloads)

    def receive(self, timeout: float) -> Arrivals | None:
        if not self._poller.poll(timeout * 1000):
            return None
        if not len(self._lent):
            self._lent = self.pool.take(_BUFFERS)
            if self._sender:
                usual = self._longest or self._most_mtu
                self._receiver = batches.Receiver(self._socket.fileno(), self.pool.memory, usual)
        return self._receiver.receive() if self._receiver else self._receive_singly()

    def rest(self) -> None:
        self._return_buffers()
        self.pool.shrink(time.monotonic())

    def close(self) -> None:
        self._socket.close()
        self._return_buffers()
        self.pool.close()

    def _receive_singly(self) -> Arrivals:
        lengths = []
        with contextlib.suppress(OSError):  # The socket has no more packets.
            for buffer in self._lent.tolist():
                lengths.append(
                    self._socket.recv_into(self.pool.rows[buffer], 0, socket.MSG_DONTWAIT)
                )
        offsets = self._lent[: len(lengths)] * batches.BUFFER_BYTES
        return Arrivals(self.pool.memory, offsets, np.array(lengths, np.int64))

    def _return_buffers(self) -> None:
        self.pool.give_back(self._lent)
        self._lent = self._lent[:0]


def interface_towards(peer: str) -> str:
    """Find this machine's address on the route to a peer, without sending anything."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect(_parsed(peer))
        return str(probe.getsockname()[0])


@functools.lru_cache(maxsize=4096)
def _parsed(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not port.isdecimal() or int(port) > 0xFFFF:
        raise OSError(f"{address!r} is not HOST:PORT")
    return host, int(port)
