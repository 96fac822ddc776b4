"""Runs one Ray node under a keeper: the process from which all of the node's processes descend.

Run it as `python -m minispark.driverpool.local.node FILE`. The keeper ends the whole node when its
raylet dies, so that losing a node here is like losing a machine.
"""

from __future__ import annotations

import os
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import psutil

from ...util.process import adopt_orphans
from .. import ray_private, versioned_json
from ..processes import ProcessIdentity, kill_descendants
from .node_record import LocalNode

_MIB = 1 << 20
_LOOPBACK = "127.0.0.1"
# A killed node is noticed in two seconds, while a busy machine has twenty to answer.
_HEALTH_CHECKS = {
    "health_check_initial_delay_ms": 1000,
    "health_check_period_ms": 500,
    "health_check_timeout_ms": 5000,
    "health_check_failure_threshold": 4,
}
_PORTS_FOR_JOBS = ("dashboard_agent_listen_port", "runtime_env_agent_port")
_AGENT_PORTS = (*_PORTS_FOR_JOBS, "metrics_agent_port", "metrics_export_port")
_SLOW_START = {"agent_register_timeout_ms": 180_000, "worker_register_timeout_seconds": 180}


def main(path: Path) -> None:
    adopt_orphans()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    sys.stdin.read()  # The parent closes it once this node's record is written.
    node = versioned_json.load(path, LocalNode)
    try:
        reserved = {name: _reserve_port() for name in _AGENT_PORTS}
        ports = {name: holder.getsockname()[1] for name, holder in reserved.items()}
        ray_node = _start(node, ports)
        ready = msgspec.structs.replace(
            node, address=ray_node.gcs_address, dashboard=ray_node.webui_url or ""
        )
        vital = [
            ProcessIdentity.of(started.process.pid)
            for kind in ("raylet", "gcs_server")
            for started in ray_node.all_processes.get(kind, ())
        ]
        if node.owner:
            vital.append(node.owner)
        # Without its record, nobody could find this node to stop it.
        while path.exists() and all(identity.find() for identity in vital):
            if node != ready and all(_is_served(ports[name]) for name in _PORTS_FOR_JOBS):
                versioned_json.save(path, node := ready)
            _reap()
            time.sleep(0.25)
    finally:
        kill_descendants(psutil.Process())
        _reap()


def _reap() -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _reserve_port() -> socket.socket:
    """Bind a free port. While the socket is open, only a server that names the port can get it."""
    holder = socket.socket()
    holder.bind((_LOOPBACK, 0))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    return holder


def _is_served(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_LOOPBACK, port)) == 0


def _start(node: LocalNode, ports: dict[str, int]) -> Any:
    is_head = node.kind == "head"
    if is_head:
        role = {
            "include_dashboard": True,
            "dashboard_host": _LOOPBACK,
            "dashboard_port": 0,
            "autoscaling_config": node.autoscaling_config,
            "_system_config": {**_HEALTH_CHECKS, **_SLOW_START, "enable_autoscaler_v2": True},
        }
    else:
        role = {"gcs_address": node.address, "include_log_monitor": False}
    return ray_private.start_node(
        node.id,
        is_head,
        ports,
        node_ip_address=_LOOPBACK,
        node_name=node.name,
        num_cpus=node.cores,
        num_gpus=node.gpus,
        memory=node.memory_mb * _MIB,
        resources=node.resources,
        object_store_memory=150 * _MIB,
        temp_dir=node.temp_dir,
        # Nodes that start together would pick the same names.
        raylet_socket_name=os.path.join(node.temp_dir, f"{node.name}.raylet"),
        plasma_store_socket_name=os.path.join(node.temp_dir, f"{node.name}.plasma"),
        min_worker_port=0,
        max_worker_port=0,
        env_vars={
            "RAY_OVERRIDE_NODE_ID_FOR_TESTING": node.id,
            "RAY_CLOUD_INSTANCE_ID": "" if node.kind == "worker" else node.name,
            "RAY_NODE_TYPE_NAME": node.kind,
        },
        **role,
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
