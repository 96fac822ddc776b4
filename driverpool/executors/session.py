"""This process's connection to Ray, which its contexts share. It never starts a cluster."""

from __future__ import annotations

import logging
import os
import socket
import sys
import threading

from ...errors import SettingError
from ..errors import ClusterError, require_ray

_ANSWER_SECONDS = 5.0
_WAY_OUT = (
    "Set RAY_ADDRESS to its head's HOST:PORT, or start a cluster on this machine with "
    "`minispark cluster create NAME` and run the script with `minispark submit --cluster NAME`"
)

_lock = threading.Lock()
_users = 0
_is_ours = False


def connect() -> None:
    """Raises SettingError if there is no cluster to join."""
    global _is_ours
    try:
        require_ray()
    except ClusterError as error:
        raise SettingError(f"master 'ray': {error}") from None
    with _lock:
        if "ray" in sys.modules and _is_connected():
            return
        address = os.environ.get("RAY_ADDRESS", "").strip()
        _check(address)
        hook = sys.excepthook
        import ray

        sys.excepthook = hook  # Ray's own would make `submit` show the engine's frames.
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except Exception as error:
            ray.shutdown()
            raise SettingError(
                f"master 'ray': the cluster at RAY_ADDRESS={address} cannot be joined: {error}"
            ) from None
        _is_ours = True


def hold() -> None:
    global _users
    connect()
    with _lock:
        _users += 1


def release(stay: bool = False) -> None:
    """The last context leaves the cluster, unless told to `stay` or the script joined it."""
    global _users, _is_ours
    with _lock:
        _users -= 1
        if _is_ours and not _users and not stay:
            _is_ours = False
            sys.modules["ray"].shutdown()


def _is_connected() -> bool:
    import ray
    from ray.util.client import ray as client

    if client.is_connected():
        raise _through_client()
    return bool(ray.is_initialized())


def _through_client() -> SettingError:
    return SettingError(
        "master 'ray' cannot work through Ray Client (ray://), as executors must reach the driver. "
        "Run the script on a node of the cluster, or with `minispark submit --cluster`"
    )


def _check(address: str) -> None:
    """Ray would start a cluster of its own, or try a dead address for many minutes."""
    if address in ("", "local"):
        raise SettingError(f"master 'ray' needs a running Ray cluster. {_WAY_OUT}")
    if address.startswith("ray://"):
        raise _through_client()
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 1 << 16) or "/" in host:
        raise SettingError(f"RAY_ADDRESS={address!r} does not name a Ray cluster. {_WAY_OUT}")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _ANSWER_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise SettingError(
            f"no Ray cluster answers at RAY_ADDRESS={address} ({error}). {_WAY_OUT}"
        ) from None
