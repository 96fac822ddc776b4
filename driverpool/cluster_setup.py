"""Registers a cluster, either by starting one on this machine or by attaching an existing one."""

from __future__ import annotations

import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import psutil

from ..settings import parse_master
from ..util.fs import write_atomically
from . import registry
from .bootstrap import find_queue
from .connection import QueueConnection, Unreachable
from .dashboard import Dashboard, TokenRefused, find_token
from .errors import ClusterError
from .local.cluster import MAX_POOL_NODES, LocalCluster
from .queue.admission import DriverSize
from .queue.discovery import QueueSpec
from .queue.scaling_policy import Bounds
from .registry import ClusterRecord

_HEAD_MB, _NODE_MB = 700, 300
_ASK_FOR_DASHBOARD = (
    f"import sys, {__package__}.ray_private as ray; print(ray.dashboard_of(sys.argv[1]))"
)


def create(
    name: str,
    workers: int,
    worker_vcores: int | None,
    worker_memory_mb: int | None,
    worker_gpus: int,
    pool_size: int,
    shape: DriverSize,
) -> None:
    machine_mb = psutil.virtual_memory().total >> 20
    most_pool_nodes = min((machine_mb - _HEAD_MB) // _NODE_MB - workers, MAX_POOL_NODES)
    if pool_size > most_pool_nodes:
        raise ClusterError(
            f"this machine has no room for {workers} workers and {pool_size} pool nodes: each "
            f"takes about {_NODE_MB} MB of its {machine_mb}, and a pool may have {MAX_POOL_NODES}"
        )
    entry = ClusterRecord(name=name, is_attached=False)
    with _claimed(entry):
        local = LocalCluster(entry.folder)
        local.start(
            workers=workers,
            worker_cores=worker_vcores or max(parse_master("local[*]").cores // max(workers, 1), 1),
            worker_memory_mb=worker_memory_mb or max(machine_mb // 2 // max(workers, 1), 1024),
            worker_gpus=worker_gpus,
            pool_size=pool_size,
            pool_vcores=shape.vcores,
            pool_memory_mb=shape.memory_mb,
        )
        entry.address, entry.dashboard = local.head.address, _url(local.head.dashboard or "")
        entry.spec = QueueSpec(
            address=entry.address,
            folder=str(entry.folder / "queue"),
            shape=shape,
            bounds=Bounds(pool_size, pool_size),
            most_nodes=most_pool_nodes,
        )
        connect(entry)
        local.remove_idle_pool_nodes(*shape)


def attach(name: str, address: str, token_file: str | None, spec: QueueSpec) -> None:
    if token_file:
        token = find_token({"RAY_AUTH_TOKEN_PATH": token_file})
    else:
        known = registry.at(address)
        token = (known and known.token()) or find_token(os.environ)
    entry = ClusterRecord(name=name, is_attached=True, spec=spec)
    with _claimed(entry):
        entry.dashboard = _find_dashboard(address, token)
        try:
            Dashboard(entry.dashboard, None).check()
        except TokenRefused:
            if not token:
                raise
            Dashboard(entry.dashboard, token).check()
            write_atomically(entry.token_file, token.encode())
        connect(entry)


def connect(entry: ClusterRecord) -> QueueConnection:
    """Find or start the cluster's queue, and record its address."""
    found = find_queue(Dashboard(entry.dashboard, entry.token()), entry.spec)
    entry.address = found.address
    entry.queue = QueueConnection(f"http://{_host(entry.dashboard)}:{found.port}", found.secret)
    entry.save()
    return entry.queue


def delete(name: str) -> None:
    """Stop the recorded nodes, of which an attached cluster has none, and delete the folder."""
    folder = registry.require(name)
    LocalCluster(folder).stop()
    shutil.rmtree(folder)


@contextmanager
def _claimed(entry: ClusterRecord) -> Iterator[None]:
    registry.claim(entry)
    try:
        yield
    except BaseException:
        with suppress(ClusterError, OSError):
            delete(entry.name)
        raise


def _url(address: str) -> str:
    return address.rstrip("/") if "://" in address else f"http://{address}"


def _host(url: str) -> str:
    host = urlsplit(url).hostname or ""
    return f"[{host}]" if ":" in host else host


def _find_dashboard(address: str, token: str | None) -> str:
    """Return the dashboard's URL, given either its address or that of Ray's control store."""
    url = _url(address)
    try:
        parts = urlsplit(url)
        port = parts.port or {"http": 80, "https": 443}[parts.scheme]
        if not parts.hostname or parts.scheme not in ("http", "https"):
            raise ValueError
        if not parts.port and "://" not in address:
            raise ValueError
        socket.create_connection((parts.hostname, port), timeout=10).close()
    except (ValueError, KeyError):
        raise ClusterError(
            f"{address!r} is not a cluster's address: give HOST:6379 or http://HOST:8265"
        ) from None
    except OSError as error:
        raise ClusterError(f"there is no Ray cluster at {address}: {error}") from None
    try:
        with suppress(TokenRefused):
            Dashboard(url, None).check()
        return url
    except Unreachable:
        if "://" in address:
            raise
    told = _url(_ask_for_dashboard(address, token))
    is_only_local = _host(told) in ("127.0.0.1", "localhost", "0.0.0.0", "[::1]", "[::]")
    return f"http://{_host(url)}:{urlsplit(told).port}" if is_only_local else told


def _ask_for_dashboard(address: str, token: str | None) -> str:
    """Ask the control store from a new process, since Ray keeps the first token that it sees."""
    trials = [{"RAY_AUTH_MODE": "disabled"}]
    if token:
        trials.insert(0, {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token})
    quickly = {"RAY_py_gcs_connect_timeout_s": "5", "RAY_nums_py_gcs_reconnect_retry": "1"}
    for variables in trials:
        with suppress(subprocess.TimeoutExpired):
            done = subprocess.run(
                [sys.executable, "-P", "-c", _ASK_FOR_DASHBOARD, address],
                env=os.environ | registry.LOOPBACK_ONLY | quickly | variables,
                capture_output=True,
                text=True,
                timeout=30,
            )
            if done.returncode == 0:
                if url := done.stdout.strip().rpartition("\n")[2]:
                    return url
                raise ClusterError(f"the cluster at {address} has no dashboard, which jobs need")
    raise ClusterError(
        f"{address} is not a Ray cluster, or it wants {'another' if token else 'a'} token: "
        "give that with --token-file or RAY_AUTH_TOKEN_PATH"
    )
