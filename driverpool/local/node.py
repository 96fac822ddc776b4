"""One Ray node, and its keeper: the process that starts it, and that all of it descends from.

Run as `python -m minispark.driverpool.local.node FILE`. The keeper takes the whole node down when
its raylet dies, so a node that is lost here is as gone as a machine.
"""

from __future__ import annotations

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import psutil

from .. import stored
from ..processes import Identity, adopt_orphans, kill_descendants
from .records import Node

_MIB = 1 << 20
_LOOPBACK = "127.0.0.1"
# A killed node is noticed in two seconds, while a busy machine has twenty to answer.
_HEALTH_CHECKS = {
    "health_check_initial_delay_ms": 1000,
    "health_check_period_ms": 500,
    "health_check_timeout_ms": 5000,
    "health_check_failure_threshold": 4,
}


def main(path: Path) -> None:
    adopt_orphans()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    sys.stdin.read()  # It closes once our record is written.
    node = stored.load(path, Node)
    try:
        ray_node = _start(node)
        ready = msgspec.structs.replace(
            node, address=ray_node.gcs_address, dashboard=ray_node.webui_url or ""
        )
        stored.save(path, ready)
        vital = [
            Identity.of(started.process.pid)
            for kind in ("raylet", "gcs_server")
            for started in ray_node.all_processes.get(kind, ())
        ]
        if node.owner:
            vital.append(node.owner)
        # Without its record, nobody could find this node to stop it.
        while path.exists() and all(identity.find() for identity in vital):
            _reap()
            time.sleep(0.25)
    finally:
        kill_descendants(psutil.Process())
        _reap()


def _reap() -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _start(node: Node) -> Any:
    # `ray start` refuses to join a head on loopback, and `cluster_utils` records the address
    # where the user's other Ray programs would find it. This is what both are built on.
    from ray._private.node import Node as RayNode
    from ray._private.parameter import RayParams
    from ray._private.utils import write_ray_address

    is_head = node.kind == "head"
    if is_head:
        role = {
            "include_dashboard": True,
            "dashboard_host": _LOOPBACK,
            "dashboard_port": 0,
            "autoscaling_config": node.autoscaling_config,
            "_system_config": {**_HEALTH_CHECKS, "enable_autoscaler_v2": True},
        }
    else:
        role = {"gcs_address": node.address, "include_log_monitor": False}
    parameters = RayParams(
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
        dashboard_agent_listen_port=0,
        env_vars={
            "RAY_OVERRIDE_NODE_ID_FOR_TESTING": node.id,
            "RAY_CLOUD_INSTANCE_ID": "" if node.kind == "worker" else node.name,
            "RAY_NODE_TYPE_NAME": node.kind,
        },
        **role,
    )
    started = RayNode(parameters, head=is_head, shutdown_at_exit=False, spawn_reaper=True)
    if is_head:  # Without it, Ray's jobs take whichever cluster they find on this machine.
        write_ray_address(started.gcs_address, node.temp_dir)
    return started


if __name__ == "__main__":
    main(Path(sys.argv[1]))
