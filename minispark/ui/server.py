"""Serves the live page on the loopback interface. It only ever reads.

A page polls `/data` while the context runs. It also holds `/ending` open, a stream of server-sent
events, because a program is usually gone before the next poll could learn how it ended.
"""

from __future__ import annotations

import contextlib
import re
import signal
import socket
import socketserver
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from ..events.log import EventLog
from .auth import PeerUserCheck

_INTERFACE = "127.0.0.1"
# Any port is allowed, since a tunnel may change it. A site that points its own name at this machine
# is refused.
_OUR_HOSTS = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_PUSH_SECONDS = 5
# The program may have made SIGPIPE fatal, and its own thread does the pushing.
_NO_SIGNAL = getattr(socket, "MSG_NOSIGNAL", 0)


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 32

    def __init__(self, log: EventLog, port: int) -> None:
        self.log = log
        self._is_stopping = False
        self._followers: set[socket.socket] = set()
        self._pushing = threading.RLock()
        refusal = None
        try:
            super().__init__((_INTERFACE, port), _Handler)
        except OSError as error:
            if not port:
                raise
            super().__init__((_INTERFACE, 0), _Handler)
            refusal = f"port {port} cannot be used ({error.strerror})"
        self.user_check = PeerUserCheck(self.socket.getsockname())
        if port and self.user_check.prefix:
            refusal = refusal or "the live page's address has a secret on this system"
        if refusal:
            print(f"minispark: {refusal}; see {self.url}", file=sys.stderr)
        self._thread = threading.Thread(target=self._serve, name="minispark-ui", daemon=True)
        self._thread.start()

    @property
    def origin(self) -> str:
        return f"http://{_INTERFACE}:{self.server_address[1]}"

    @property
    def url(self) -> str:
        return self.origin + self.user_check.prefix

    def stop(self) -> None:
        """Stop at once. `shutdown` would wait for the next poll."""
        self._is_stopping = True
        self.push()
        with contextlib.suppress(OSError):
            socket.create_connection((_INTERFACE, self.server_address[1]), timeout=1).close()
        self._thread.join(1)
        self.server_close()

    def push(self) -> None:
        """Send the run as it is now to every open page."""
        with self._pushing:
            if self._followers:
                from . import event_reader, page

                event = f"data: {page.data(event_reader.live(self.log))}\n\n".encode()
                for follower in self._followers:
                    with contextlib.suppress(OSError):
                        follower.sendall(event, _NO_SIGNAL)

    def follow(self, connection: socket.socket) -> None:
        """Keep a page's connection for `push`, until the page hangs up."""
        connection.settimeout(_PUSH_SECONDS)
        with self._pushing:
            self._followers.add(connection)
            if self._is_stopping:
                self.push()
        try:
            while True:
                with contextlib.suppress(TimeoutError):
                    if not connection.recv(1024):
                        return
        finally:
            with self._pushing:
                self._followers.remove(connection)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """The connection that wakes `_serve` needs no thread, and none can start at exit."""
        return not self._is_stopping

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # A browser may hang up at any time.
            super().handle_error(request, client_address)

    def _serve(self) -> None:
        # The program may have made SIGPIPE fatal. The handlers' threads inherit the mask.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGPIPE})
        while not self._is_stopping:
            self.handle_request()


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 30

    def do_GET(self) -> None:
        from . import (
            event_reader,
            page,  # A server that nobody visits loads none of this.
        )

        user_check, log = self.server.user_check, self.server.log
        path = self.path.partition("?")[0].removeprefix(user_check.prefix.removesuffix("/"))
        if not _OUR_HOSTS.fullmatch(self.headers.get("Host", "")):
            self.send_error(HTTPStatus.FORBIDDEN, explain=f"Open {self.server.origin} instead")
        elif not user_check.admits(self.client_address, self.path):
            self.send_error(
                HTTPStatus.FORBIDDEN, explain="Only the program's own user may see this"
            )
        elif path == "/":
            self._send("text/html; charset=utf-8", page.render(event_reader.live(log)))
        elif path == "/data":
            tag = f'"{log.header["started"]}-{log.revision}"'
            if self.headers.get("If-None-Match") == tag and not log.running:
                self.send_response(HTTPStatus.NOT_MODIFIED)
                self.end_headers()
            else:
                self._send("application/json", page.data(event_reader.live(log)).encode(), ETag=tag)
        elif path == "/ending":
            self._begin("text/event-stream")
            self.server.follow(self.connection)
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, because stderr belongs to the program."""

    def _send(self, kind: str, body: bytes, **headers: str) -> None:
        self._begin(kind, **headers, **{"Content-Length": str(len(body))})
        self.wfile.write(body)

    def _begin(self, kind: str, **headers: str) -> None:
        self.send_response(HTTPStatus.OK)
        headers |= {
            "Content-Type": kind,
            "Cache-Control": "no-store",
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
        }
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
