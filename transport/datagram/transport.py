"""Makes a transport of the datagram protocol and any wire."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Generic, TypeVar

from minispark.ports import TransportError

if TYPE_CHECKING:
    from .peer import Peer
    from .responder import Read
    from .wire import Wire

_QUESTIONS_IN_WAITING = 256
_IDLE_SECONDS = 5.0
_WAKE_SECONDS = 1.0
_STAND_IN_SECONDS = 0.5
_End = TypeVar("_End", bound=Hashable)


class DatagramTransport(Generic[_End]):
    """A transport whose clients share a wire for each *local end*, such as an interface.

    The protocol, and NumPy, load on first use.
    """

    def __init__(self, patience: float = 10.0) -> None:
        """`patience` is the seconds of silence after which a peer has failed; half at first."""
        self._patience = patience
        self._opening = threading.Lock()
        self.endpoints: dict[_End, Endpoint] = {}

    def serving_wire(self, interface: str) -> Wire:
        raise NotImplementedError

    def local_end(self, peer: str) -> _End:
        """Say from where this host reaches the peer."""
        raise NotImplementedError

    def fetching_wire(self, end: _End) -> Wire:
        raise NotImplementedError

    def unreachable(self, address: str) -> str:
        """Begin the message for a peer that does not answer."""
        raise NotImplementedError

    def listen(self, interface: str, secret: bytes) -> DatagramListener:
        return DatagramListener(self.serving_wire(interface), secret)

    def connect(self, address: str, secret: bytes) -> DatagramClient:
        try:
            with self._opening:
                if (end := self.local_end(address)) not in self.endpoints:
                    self.endpoints[end] = Endpoint(self.fetching_wire(end), self._patience)
                endpoint = self.endpoints[end]
            return DatagramClient(endpoint, address, secret)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise TransportError(f"{self.unreachable(address)}: {reason}") from None

    def close(self) -> None:
        """Close the wires that its clients share."""
        with self._opening:
            endpoints, self.endpoints = self.endpoints, {}
        for endpoint in endpoints.values():
            endpoint.close()


class DatagramListener:
    """Serves from one thread. While that waits for the disk, another answers the greetings."""

    def __init__(self, wire: Wire, secret: bytes) -> None:
        from .responder import Responder

        self.wire = wire
        self.address = wire.address
        self._responder = Responder(secret, os.urandom(16), self._read_unlocked, wire)
        self._lock = threading.Lock()
        wire.make_room(_QUESTIONS_IN_WAITING)

    def serve_forever(self, read: Read) -> None:
        self._read, wire, responder = read, self.wire, self._responder
        self._lock.acquire()
        threading.Thread(target=self._stand_in, name="minispark-greeter", daemon=True).start()
        while True:
            if arrivals := wire.receive(0 if responder.has_asks else _IDLE_SECONDS):
                responder.receive(arrivals)
            elif not responder.has_asks:
                wire.rest()
            if responder.has_asks:
                responder.answer(time.monotonic())
            if responder.held_bytes:
                responder.expire(time.monotonic())

    def _read_unlocked(self, name: str, offset: int, length: int) -> bytes:
        self._lock.release()
        try:
            return self._read(name, offset, length)
        finally:
            self._lock.acquire()

    def _stand_in(self) -> None:
        while True:
            time.sleep(_STAND_IN_SECONDS)
            # Waiting for the lock would take it at the next read, however short, and delay that.
            if self._lock.acquire(blocking=False):
                try:
                    if arrivals := self.wire.receive(0):
                        self._responder.receive(arrivals)
                finally:
                    self._lock.release()


class Endpoint:
    """A wire and its requester. Whichever thread waits for a fetch drives all the fetches.

    The endpoint's own thread only frees idle buffers.
    """

    def __init__(self, wire: Wire, patience: float) -> None:
        from .requester import Requester

        self.wire = wire
        self.requester = Requester(wire.address, os.urandom, patience)
        self.lock = threading.Lock()
        self._closed = threading.Event()
        self._is_used = False
        threading.Thread(target=self._rest_when_idle, name="minispark-wire", daemon=True).start()

    def close(self) -> None:
        with self.lock:
            self._closed.set()
            self.wire.close()

    def run_until(self, is_done: Callable[[], object]) -> None:
        with self.lock:
            if self._closed.is_set():
                raise ConnectionError("the transport was closed")
            self._is_used = True
            if self.requester.awaited:
                # Packets that came while nobody was waiting go first, lest they count as lost.
                self._receive(0)
            # It also asks on the way out, so that the window stays full while the caller works.
            while self.requester.busy:
                self._transmit()
                if is_done():
                    return
                wait = self.requester.deadline() - time.monotonic()
                self._receive(min(max(wait, 0), _WAKE_SECONDS))

    def _rest_when_idle(self) -> None:
        while not self._closed.wait(_IDLE_SECONDS):
            # The next fetch will meet the same error.
            with self.lock, contextlib.suppress(OSError):
                if not (self._is_used or self._closed.is_set() or self.requester.awaited):
                    self.wire.make_room(0)
                    self.wire.rest()
                self._is_used = False

    def _receive(self, timeout: float) -> None:
        if arrivals := self.wire.receive(timeout):
            self.requester.receive(arrivals, time.monotonic())

    def _transmit(self) -> None:
        room = self.wire.make_room(self.requester.demand)
        for peer, packet in self.requester.transmit(room, time.monotonic()):
            self.wire.send(peer, packet)


class DatagramClient:
    def __init__(self, endpoint: Endpoint, address: str, secret: bytes) -> None:
        self._endpoint = endpoint
        with endpoint.lock:
            mtu = endpoint.wire.mtu(address)
            self._peer: Peer = endpoint.requester.connect(address, secret, mtu)
        try:
            endpoint.run_until(lambda: self._peer.session.key or self._peer.error)
            if self._peer.error:
                raise ConnectionError(self._peer.error)
        except BaseException:
            self.close()
            raise

    def fetch(self, name: str, offset: int, length: int) -> memoryview:
        return self.begin(name, offset, length)()

    def begin(self, name: str, offset: int, length: int) -> Callable[[], memoryview]:
        endpoint = self._endpoint
        with endpoint.lock:
            fetch = endpoint.requester.fetch(self._peer, name, offset, length)

        def finish() -> memoryview:
            try:
                if fetch.data is None:
                    endpoint.run_until(fetch.has_ended)
            except OSError as error:  # The wire itself has failed.
                fetch.error = str(error)
            if fetch.data is None:
                raise TransportError(f"cannot fetch from {self._peer.address}: {fetch.error}")
            return fetch.data

        return finish

    @property
    def resent(self) -> int:
        """The packets that were taken for lost."""
        return self._peer.resent

    @property
    def mtu(self) -> int:
        return self._peer.session.mtu

    def close(self) -> None:
        with self._endpoint.lock:
            self._endpoint.requester.disconnect(self._peer, "the connection was closed")
