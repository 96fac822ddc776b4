"""The detached actor that hosts the queue, and the Ray job that finds or starts it."""

from __future__ import annotations

import ipaddress
import logging
import os
import secrets
import sys
import threading
from pathlib import Path

import msgspec
import ray

from .. import ray_private
from ..connection import QueueConnection
from ..dashboard import Dashboard, find_token
from .discovery import MARK, QueueAddress, QueueSpec
from .ray_adapter import HEAD, RayAdapter
from .reconciler import Reconciler
from .records import QueueSettings, RecordStore
from .server import QueueServer
from .service import QueueService


class QueueHost:
    """The actor of the queue. Ray restarts it when it dies, and it resumes from its records."""

    def __init__(self, spec: QueueSpec, folder: str, address: str, dashboard: str) -> None:
        records = RecordStore(Path(folder))
        first = QueueSettings(
            secret=secrets.token_hex(32),
            port=spec.port,
            shape=spec.shape,
            bounds=spec.bounds,
            most_nodes=spec.most_nodes,
        )
        settings = records.settings(first)
        service = QueueService(records, settings)
        ip = ray.util.get_node_ip_address()
        server = _listen(ip, settings.port, service, may_move=not spec.port)
        settings.port = server.server_port
        records.save_settings(settings)
        adapter = RayAdapter(_dashboard(dashboard), address)
        host = f"[{ip}]" if ":" in ip else ip
        adapter.queue = QueueConnection(f"http://{host}:{settings.port}", settings.secret)
        reconciler = Reconciler(service, adapter)
        reconciler.follow_nodes()
        for work in (reconciler.run, server.serve_forever):
            threading.Thread(target=work, daemon=True).start()
        self._found = QueueAddress(address, settings.port, settings.secret)

    def found(self) -> QueueAddress:
        return self._found


def _listen(ip: str, port: int, service: QueueService, may_move: bool) -> QueueServer:
    """Listen where Ray does: on loopback only, or else on every interface."""
    host = ip if ipaddress.ip_address(ip).is_loopback else ""
    try:
        return QueueServer(host, port, service)
    except OSError:
        if not may_move:
            raise
        return QueueServer(host, 0, service)


def _dashboard(address: str) -> Dashboard:
    url = address if "://" in address else f"http://{address}"
    return Dashboard(url, find_token(os.environ) if ray_private.needs_token() else None)


def main() -> None:
    spec = msgspec.json.decode(sys.argv[1], type=QueueSpec)
    context = ray.init(
        address=spec.address or None, namespace="minispark", logging_level=logging.ERROR
    )
    info = context.address_info
    folder = spec.folder or os.path.join(info["session_dir"], "minispark")
    options = {"num_cpus": 0, "resources": {HEAD: 0.001}, "max_restarts": -1}
    # Ray lowers its workers' priority, and every command waits for this one.
    options["runtime_env"] = {"env_vars": {"RAY_worker_niceness": "0"}}
    actor = (
        ray.remote(QueueHost)
        .options(name="queue", lifetime="detached", get_if_exists=True, **options)
        .remote(spec, folder, info["gcs_address"], info["webui_url"])
    )
    try:
        found = ray.get(actor.found.options(max_task_retries=-1).remote())
    except ray.exceptions.RayError as error:
        ray.kill(actor)
        sys.exit(str(error).strip())
    print(MARK + msgspec.json.encode(found).decode(), flush=True)
