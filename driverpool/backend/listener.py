"""Listens on the driver's one port. A caller proves the secret, says who it is, and is answered."""

from __future__ import annotations

import contextlib
import signal
import socket
import threading
import time
from collections.abc import Callable

from ...errors import SettingError
from ...rpc import Channel, Message, encode
from ...transport import tcp
from ...transport.port_range import bind_first_free

_WELCOME = b"!"
# A machine that is switched off closes no connection. These options notice that within a minute.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}

ConnectionHandler = Callable[[Message, socket.socket], None]


class DriverListener:
    def __init__(
        self,
        interface: str,
        secret: bytes,
        on_connection: ConnectionHandler,
        ports: range | None = None,
    ) -> None:
        """`on_connection` runs in a new thread for each caller, and must `welcome` it."""
        self._secret = secret
        self._on_connection = on_connection
        self._socket = _listen(interface, ports)
        self._socket.setblocking(True)
        self._is_open = True
        self.address = f"{interface}:{self._socket.getsockname()[1]}"
        in_background(self._accept)

    def close(self) -> None:
        self._is_open = False
        hang_up(self._socket)
        self._socket.close()

    def _accept(self) -> None:
        while self._is_open:
            try:
                connection, _ = self._socket.accept()
            except OSError:
                # The socket is closed, or descriptors have run out until some unauthenticated
                # callers time out.
                time.sleep(0.05)
            else:
                in_background(self._admit, connection)

    def _admit(self, connection: socket.socket) -> None:
        with contextlib.suppress(OSError, EOFError, ValueError):
            _tune(connection)
            if tcp.admit(connection, self._secret):
                self._on_connection(Channel(connection).receive(), connection)
                return
        connection.close()


def _listen(interface: str, ports: range | None) -> socket.socket:
    def bind(port: int) -> socket.socket:
        return socket.create_server((interface, port), backlog=1024)

    if ports is None:
        return bind(0)
    if bound := bind_first_free(bind, ports):
        return bound
    raise SettingError(
        f"no TCP port from {ports[0]} to {ports[-1]} is free for the driver on {interface}; "
        "change spark.driver.port, or raise spark.port.maxRetries"
    )


def dial(address: str, secret: bytes, hello: Message) -> socket.socket:
    """Connect to the driver, and return once it has registered the caller. Raises `OSError`."""
    connection = socket.socket()
    try:
        _tune(connection)
        # A driver that is busy in a call that holds the GIL answers late, but is not dead.
        tcp.introduce(connection, address, secret, patience=None)
        connection.sendall(encode(hello))
        if connection.recv(1) != _WELCOME:
            raise ConnectionError("the driver has gone")
    except OSError as error:
        connection.close()
        raise ConnectionError(f"the driver at {address} cannot be reached: {error}") from None
    return connection


def welcome(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):  # The next read from it reports the failure.
        connection.sendall(_WELCOME)


def hang_up(connection: socket.socket, how: int = socket.SHUT_RDWR) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(how)


def in_background(work: Callable[..., None], *arguments: object) -> threading.Thread:
    def run() -> None:
        # Scripts that print into `head` make SIGPIPE fatal, and a dead peer must not raise it.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGPIPE})
        work(*arguments)

    thread = threading.Thread(target=run, name="minispark-ray", daemon=True)
    thread.start()
    return thread


def _tune(connection: socket.socket) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEP_ALIVE.items():
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
