"""A wire of one UDP socket: in batches on Linux, and a call for each packet elsewhere."""

from __future__ import annotations

import contextlib
import functools
import select
import socket
import sys
import time

from ..datagram.buffer_pool import BufferPool
from ..datagram.packets import HEADER_BYTES
from ..datagram.wire import Arrivals, Burst, bursts_of
from . import mmsg as batches

# Linux's numbers, which the socket module lacks.
_IP_MTU, _IP_MTU_DISCOVER = 14, 10

_IP_AND_UDP_HEADERS = 28
_USUAL_PATH_MTU = 1500
_BUFFERS = 64
_LEAST_SOCKET_BYTES = 256 << 10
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
            _enlarge(link, option, socket_bytes or 0)
        self.is_batched = self.offloads = batched and batches.are_available(link.fileno())
        self._senders: dict[tuple[int, bool], batches.Sender] = {}
        self._receiver: batches.Receiver | None = None
        self._plain_peers: set[str] = set()
        if sys.platform == "linux":
            with contextlib.suppress(OSError):  # This lets a router fragment the packets.
                link.setsockopt(socket.IPPROTO_IP, _IP_MTU_DISCOVER, 0)
        if self.offloads:
            try:
                link.setsockopt(socket.IPPROTO_UDP, batches.UDP_SEGMENT, 0)
                link.setsockopt(socket.IPPROTO_UDP, batches.UDP_GRO, 1)
            except OSError:
                self.offloads = False
        self._most_mtu = mtu
        self._longest = 0
        self.socket_bytes = link.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
        self._poller = select.poll()
        self._poller.register(link, select.POLLIN)
        self.pool = BufferPool(batches.BUFFER_BYTES, _BUFFERS * batches.BUFFER_BYTES)
        self._lent: list[range] = []

    def mtu(self, peer: str) -> int:
        path = _USUAL_PATH_MTU
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect(_parsed(peer))
            if sys.platform == "linux":
                with contextlib.suppress(OSError):
                    path = probe.getsockopt(socket.IPPROTO_IP, _IP_MTU)
        mtu = min(self._most_mtu, path - _IP_AND_UDP_HEADERS)
        self._longest = max(self._longest, mtu)
        return mtu

    def make_room(self, packets: int) -> int:
        charge = (1 << (self._longest or self._most_mtu).bit_length()) + _BOOKKEEPING_BYTES
        return max(2, self.socket_bytes // charge)

    def send(self, peer: str, packet: bytes | bytearray) -> None:
        try:
            self._socket.sendto(packet, _parsed(peer))
        except OSError:
            return

    def send_many(
        self, peer: str, headers: bytearray, data: memoryview, each: int, more: bool = False
    ) -> None:
        if not self.is_batched or len(data) <= each:
            for at in range(len(headers) // HEADER_BYTES):
                header = headers[at * HEADER_BYTES : (at + 1) * HEADER_BYTES]
                self.send(peer, header + data[at * each : (at + 1) * each])
            return
        way = each, self.offloads and peer not in self._plain_peers
        if way not in self._senders:
            self._senders[way] = batches.Sender(self._socket.fileno(), *way)
        if not self._senders[way].send(_parsed(peer), headers, data):
            self._plain_peers.add(peer)
            self.send_many(peer, headers, data, each)

    def receive(self, timeout: float) -> Arrivals | None:
        if not self._poller.poll(timeout * 1000):
            return None
        if not self._lent:
            while buffers := self.pool.take(_BUFFERS):
                self._lent.append(buffers)
            if self.is_batched:
                place, usual = self.pool.address, self._longest or self._most_mtu
                self._receiver = batches.Receiver(self._socket.fileno(), place, _BUFFERS, usual)
        bursts = self._receiver.receive() if self._receiver else self._receive_singly()
        return self.pool.memory, bursts

    def rest(self) -> None:
        self._return_buffers()
        self.pool.shrink(time.monotonic())

    def close(self) -> None:
        self._socket.close()
        self._return_buffers()
        self.pool.close()

    def _receive_singly(self) -> list[Burst]:
        lengths, step = [], self._most_mtu
        with contextlib.suppress(OSError):  # The socket has no more packets.
            for start in range(0, _BUFFERS * step, step):
                buffer = self.pool.memory[start : start + step]
                lengths.append(self._socket.recv_into(buffer, 0, socket.MSG_DONTWAIT))
        return bursts_of(0, step, lengths)

    def _return_buffers(self) -> None:
        while self._lent:
            self.pool.give_back(self._lent.pop())


def _enlarge(link: socket.socket, option: int, size: int) -> None:
    """Linux cuts a size that is too large down to its limit, but macOS refuses it."""
    while True:
        try:
            return link.setsockopt(socket.SOL_SOCKET, option, size)
        except OSError:
            if (size := size // 2) < _LEAST_SOCKET_BYTES:
                return None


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
