"""Serves the queue over HTTP, so that a client need not import Ray or join the cluster."""

from __future__ import annotations

import hmac
import inspect
import sys
import threading
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, get_type_hints

import msgspec

from ...errors import InputError
from ...ports import load
from ..connection import ROUTE
from ..errors import ClusterError
from .service import CALLS, PAGES, QueueService

_HINTS = {name: get_type_hints(getattr(QueueService, name)) for name in CALLS}
_PRIVATE = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_GAUGES = {
    "size": "Nodes that take drivers or still drain.",
    "PendingContainers": "Drivers that wait for room.",
    "AllocatedContainers": "Drivers that have room.",
    "AvailableMB": "Memory that no driver has declared.",
    "AllocatedMB": "Memory that drivers have declared.",
    "AvailableVCores": "Cores that no driver has declared.",
    "AllocatedVCores": "Cores that drivers have declared.",
}


class QueueServer(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, host: str, port: int, service: QueueService) -> None:
        super().__init__((host, port), _Handler)
        self.service = service
        self.drawing = threading.Lock()
        """One page is drawn at a time, which bounds the head's memory."""

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # A client may leave whenever it likes.
            super().handle_error(request, client_address)

    def collect(self) -> Iterator[Any]:
        """Yield the gauges. This method makes the server a Prometheus collector."""
        from prometheus_client.core import GaugeMetricFamily

        with self.service.changed:
            status = msgspec.to_builtins(self.service.status())
        for key, text in _GAUGES.items():
            yield GaugeMetricFamily(f"minispark_pool_{key}", text, status[key])


class _Handler(BaseHTTPRequestHandler):
    server: QueueServer
    timeout = 120

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path.startswith(PAGES):
            return self._page(path)
        if path != "/metrics":
            return self._answer(HTTPStatus.NOT_FOUND, b"there is only /metrics")
        from prometheus_client import generate_latest

        collector: Any = self.server
        self._answer(HTTPStatus.OK, generate_latest(collector), "text/plain; version=0.0.4")

    def do_POST(self) -> None:
        service = self.server.service
        given = self.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, f"Bearer {service.settings.secret}".encode()):
            return self._answer(HTTPStatus.UNAUTHORIZED, b"the secret is not this queue's")
        name = self.path.removeprefix(ROUTE)
        try:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            given_arguments = msgspec.msgpack.decode(body, type=dict[str, msgspec.Raw])
            hints = _HINTS[name]
            arguments = {
                key: msgspec.msgpack.decode(value, type=hints[key])
                for key, value in given_arguments.items()
            }
            call = getattr(service, name)
            inspect.signature(call).bind(**arguments)
        except (KeyError, TypeError, ValueError, msgspec.DecodeError) as error:
            message = f"the queue cannot read the request ({error}); is its minispark the same?"
            return self._answer(HTTPStatus.BAD_REQUEST, message.encode())
        try:
            with service.changed:
                answer = msgspec.msgpack.encode(call(**arguments))
        except ClusterError as error:
            self._answer(HTTPStatus.BAD_REQUEST, str(error).encode())
        except OSError as error:
            self._answer(HTTPStatus.BAD_REQUEST, f"the head's disk failed: {error}".encode())
        else:
            self._answer(HTTPStatus.OK, answer, "application/msgpack")

    def _page(self, path: str) -> None:
        """Answer as a context's own server does, from the log that the launcher has sent."""
        service, (folder, _, part) = self.server.service, path.rpartition("/")
        with service.changed:
            job = service.job_with_page(f"{folder}/")
        if job is None or part not in ("", "data", "ending"):
            return self._answer(HTTPStatus.NOT_FOUND, b"no job has this page")
        if part == "ending":  # The head outlives the job, so the page's polls see the end.
            return self._answer(HTTPStatus.NO_CONTENT, b"")
        log, is_live = service.records.event_log(job.id), not job.has_ended
        tag = f'"{log.stat().st_size}-{is_live}"'
        if part and self.headers.get("If-None-Match") == tag:
            return self._answer(HTTPStatus.NOT_MODIFIED, b"")
        try:
            with self.server.drawing:
                run = load("minispark.ui.event_reader:read")(str(log))
                run.is_live = is_live
                body = load(f"minispark.ui.page:{part or 'render'}")(run)
        except InputError as error:
            return self._answer(HTTPStatus.INTERNAL_SERVER_ERROR, str(error).encode())
        if part:
            return self._answer(HTTPStatus.OK, body.encode(), "application/json", ETag=tag)
        return self._answer(HTTPStatus.OK, body, "text/html; charset=utf-8")

    def _answer(
        self, status: HTTPStatus, body: bytes, kind: str = "text/plain", **headers: str
    ) -> None:
        self.send_response(status)
        for name, value in (headers | _PRIVATE).items():
            self.send_header(name, value)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, because each launcher calls twice a second."""
