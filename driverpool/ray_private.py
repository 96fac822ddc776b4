"""Everything that minispark takes from Ray's private and experimental modules.

Ray may change any of it in any release, which is why the `ray` extra has an upper bound. Each
function says why no public call will do, and imports Ray itself, since that takes a second.
"""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any


class KeyValueStore:
    """A namespace on the head. An actor could do the same, but would need a process and a node."""

    def __init__(self, namespace: str) -> None:
        from ray.experimental import internal_kv

        self._kv, self._namespace = internal_kv, namespace

    def put(self, key: bytes, value: bytes) -> None:
        self._kv._internal_kv_put(key, value, namespace=self._namespace)

    def get(self, key: bytes) -> bytes | None:
        value: bytes | None = self._kv._internal_kv_get(key, namespace=self._namespace)
        return value

    def delete(self, key: bytes) -> None:
        self._kv._internal_kv_del(key, namespace=self._namespace)

    def all_keys(self) -> set[bytes]:
        return set(self._kv._internal_kv_list(b"", namespace=self._namespace))


def unused_resources() -> dict[str, dict[str, float]]:
    """Return what is free on each node. The public call gives only the cluster's total."""
    from ray._private.state import available_resources_per_node

    return dict(available_resources_per_node())


def autoscaler_state() -> tuple[bool, list[Mapping[str, float]]]:
    """Return whether nodes are on their way, and the requests that the autoscaler has refused.

    Only `ray status` publishes this, as text.
    """
    from ray._private.ray_constants import DEBUG_AUTOSCALING_STATUS
    from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply
    from ray.experimental import internal_kv

    reply = internal_kv.internal_kv_get_gcs_client().get_cluster_status(timeout_s=None)
    state = GetClusterStatusReply.FromString(reply).autoscaling_state
    status = json.loads(internal_kv._internal_kv_get(DEBUG_AUTOSCALING_STATUS) or "{}")
    version_1 = status.get("autoscaler_report", {})
    is_growing = (
        state.pending_instance_requests
        or state.pending_instances
        or version_1.get("pending_nodes")
        or any(version_1.get("pending_launches", {}).values())
    )
    return bool(is_growing), [each.resources_bundle for each in state.infeasible_resource_requests]


def rewrite_notices(rewrite: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    """Pass each batch of lines that Ray prints through `rewrite`. Ray has no option for that."""
    from ray._private import worker

    if not hasattr(rays_own := worker.print_to_stdstream, "__wrapped__"):

        @functools.wraps(rays_own)
        def print_rewritten(news: dict[str, Any], *arguments: object, **options: object) -> None:
            rays_own(rewrite(news), *arguments, **options)

        worker.print_to_stdstream = print_rewritten


def address_that_ray_would_use(address: str) -> str:
    """`ray.init` replaces a loopback address with this machine's own."""
    from ray._private import services

    return str(services.canonicalize_bootstrap_address(address))


def is_told_to_stay_on_loopback() -> bool:
    from ray._private import ray_constants

    return os.environ.get(ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR) == "0"


def stay_on_loopback() -> None:
    """Ray reads its variable for this only once, on import."""
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False


def automatic_address() -> str:
    """Return what `auto` means, or nothing. `ray.init` would retry a dead cluster for minutes."""
    from ray._private.services import get_ray_address_from_environment

    try:
        return str(get_ray_address_from_environment("auto", None))
    except ConnectionError:
        return ""


def needs_token() -> bool:
    """The default, when RAY_AUTH_MODE is not set, depends on Ray's release."""
    from ray._private.authentication.authentication_utils import is_token_auth_enabled

    return bool(is_token_auth_enabled())


def dashboard_of(address: str) -> str:
    """Ask a head for its dashboard's address. `ray.init` tells that only on the cluster's nodes."""
    from ray._raylet import GcsClient

    url = GcsClient(address=address).internal_kv_get(b"webui:url", b"dashboard", 10)
    return str((url or b"").decode())


def start_node(node_id: str, is_head: bool, ports: Mapping[str, int], **parameters: Any) -> Any:
    """Start a node's processes, and return Ray's object for it. `ports` are those of its agents.

    `ray start` refuses to join a head on loopback, and `cluster_utils` records the address where
    the user's other Ray programs would find it. So we use the class that both are built on.
    """
    from ray._private.node import Node
    from ray._private.parameter import RayParams
    from ray._private.utils import write_ray_address

    class PatientNode(Node):  # type: ignore[misc,unused-ignore]
        def start_raylet(self, *arguments: Any, **keywords: Any) -> None:
            """The raylet dies unless its agents record their ports in 15 s, so do it for them."""
            for name, port in ports.items():
                Path(self.get_session_dir_path(), f"{name}_{node_id}").write_text(str(port))
            super().start_raylet(*arguments, **keywords)

    given = RayParams(**ports, **parameters)
    started = PatientNode(given, head=is_head, shutdown_at_exit=False, spawn_reaper=True)
    if is_head:  # Without this file, Ray's jobs join whichever cluster they find on this machine.
        write_ray_address(started.gcs_address, given.temp_dir)
    return started
