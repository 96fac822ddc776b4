"""Blocks over TCP.

After the handshake a client sends (offset, length, name's length, name), and the server answers
with a length and that many bytes. Nothing on this wire is unpickled here.
"""

from __future__ import annotations

import contextlib
import select
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator

from minispark.ports import TransportError

from . import handshake
from .port_range import bind_in_range

_REQUEST = struct.Struct("<QQB")
_REPLY = struct.Struct("<Q")
_HANDSHAKE_SECONDS = 10.0
# The peer's kernel accepts a connection however busy its process is, so this can be short. It
# covers three tries of the first packet.
_CONNECT_SECONDS = 5.0
_SILENCE_SECONDS = 60.0

Read = Callable[[str, int, int], bytes]


class TcpTransport:
    def listen(self, interface: str, secret: bytes) -> TcpListener:
        return TcpListener(interface, secret)

    def connect(self, address: str, secret: bytes) -> TcpClient:
        return TcpClient(address, secret)


class TcpListener:
    def __init__(self, interface: str, secret: bytes) -> None:
        self._secret = secret
        self._socket = bind_in_range(
            lambda port: socket.create_server((interface, port), backlog=1024), interface, "TCP"
        )
        self.address = f"{interface}:{self._socket.getsockname()[1]}"

    def serve_forever(self, read: Read) -> None:
        while True:
            try:
                connection, _ = self._socket.accept()
            except OSError:
                # The process is out of descriptors, until some unauthenticated peers time out.
                time.sleep(0.05)
            else:
                threading.Thread(target=self._serve, args=(connection, read), daemon=True).start()

    def _serve(self, connection: socket.socket, read: Read) -> None:
        with connection, contextlib.suppress(OSError, ValueError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if not admit(connection, self._secret):
                return
            while True:
                offset, length, name_length = _REQUEST.unpack(_receive(connection, _REQUEST.size))
                data = read(_receive(connection, name_length).decode(), offset, length)
                connection.sendall(_REPLY.pack(len(data)))
                connection.sendall(data)


class TcpClient:
    def __init__(self, address: str, secret: bytes) -> None:
        self._address = address
        self._secret = secret
        self._unanswered = 0
        self._connect()

    def fetch(self, name: str, offset: int, length: int) -> bytearray:
        return self.begin(name, offset, length)()

    def begin(self, name: str, offset: int, length: int) -> Callable[[], bytearray]:
        encoded = name.encode()
        if not self._unanswered and self._idle.poll(0):
            # The server has hung up. With a port range, its replacement has the same address.
            self._socket.close()
            self._connect()
        with self._failing():
            self._socket.sendall(_REQUEST.pack(offset, length, len(encoded)) + encoded)
        self._unanswered += 1

        def finish() -> bytearray:
            with self._failing():
                (size,) = _REPLY.unpack(_receive(self._socket, _REPLY.size))
                if size > length:
                    raise ConnectionError("the reply is longer than the request")
                data = _receive(self._socket, size)
            self._unanswered -= 1
            return data

        return finish

    def _connect(self) -> None:
        self._socket = socket.socket()
        try:
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            _reach(self._socket, self._address)
            with self._failing("connect to"):
                _prove(self._socket, self._secret, _SILENCE_SECONDS)
        except BaseException:
            self.close()
            raise
        self._idle = select.poll()
        self._idle.register(self._socket, select.POLLIN)

    @contextlib.contextmanager
    def _failing(self, action: str = "fetch from") -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise TransportError(f"cannot {action} {self._address}: {error}") from None

    def close(self) -> None:
        self._socket.close()


def admit(connection: socket.socket, secret: bytes) -> bool:
    """The server's half of the handshake."""
    connection.settimeout(_HANDSHAKE_SECONDS)
    nonces = handshake.nonce()
    connection.sendall(nonces)
    nonces += _receive(connection, handshake.NONCE_BYTES)
    claimed = bytes(_receive(connection, handshake.PROOF_BYTES))
    if not handshake.is_valid(claimed, secret, b"client", nonces):
        return False
    connection.sendall(handshake.proof(secret, b"server", nonces))
    connection.settimeout(None)
    return True


def introduce(
    connection: socket.socket, address: str, secret: bytes, patience: float | None
) -> None:
    """Connect, and do the client's half. `patience` becomes the socket's time-out."""
    host, _, port = address.rpartition(":")
    connection.settimeout(_SILENCE_SECONDS)
    connection.connect((host, int(port)))
    _prove(connection, secret, patience)


def _reach(connection: socket.socket, address: str) -> None:
    host, _, port = address.rpartition(":")
    if not port.isdecimal() or int(port) > 0xFFFF:
        raise TransportError(f"{address!r} is not HOST:PORT")
    connection.settimeout(_CONNECT_SECONDS)
    try:
        connection.connect((host, int(port)))
    except OSError as error:
        if isinstance(error, TimeoutError):
            why = f"nothing answered within {_CONNECT_SECONDS:g} s. The host is down, or a firewall"
            why += " drops the packets"
        elif isinstance(error, ConnectionRefusedError):
            why = "the connection was refused. Its block server has ended, or a firewall rejects it"
        else:
            why = error.strerror or str(error)
        raise TransportError(f"{host} cannot be reached on TCP port {port}: {why}") from None


def _prove(connection: socket.socket, secret: bytes, patience: float | None) -> None:
    connection.settimeout(patience)
    ours = handshake.nonce()
    nonces = bytes(_receive(connection, handshake.NONCE_BYTES)) + ours
    connection.sendall(ours + handshake.proof(secret, b"client", nonces))
    try:
        claimed = bytes(_receive(connection, handshake.PROOF_BYTES))
    except ConnectionError:
        raise ConnectionError("the peer hung up, as it does if its secret is another") from None
    if not handshake.is_valid(claimed, secret, b"server", nonces):
        raise ConnectionError("the peer does not know this application's secret")


def _receive(connection: socket.socket, size: int) -> bytearray:
    data = bytearray(size)
    rest = memoryview(data)
    while rest:
        received = connection.recv_into(rest)
        if not received:
            raise ConnectionError("the peer closed the connection")
        rest = rest[received:]
    return data
