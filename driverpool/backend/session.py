"""Manages this process's connection to Ray, which its contexts share. It never starts a cluster."""

from __future__ import annotations

import contextlib
import logging
import os
import re
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from typing import Any

from ...errors import SettingError
from .. import ray_private
from ..errors import ClusterError, require_ray
from ..registry import join_if_recorded

_ANSWER_SECONDS = 20.0
# The head speaks gRPC, so it answers HTTP/2's greeting with a frame of this type.
_HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_HTTP2_SETTINGS = b"\x04"
_LOG_TAIL = re.compile(r" (Last \d+ lines of|This can happen when) .*")
# We ask for more executors than there is room for, so that an autoscaler may add nodes. If none
# does, Ray warns of a hang. The allocation manager reports when a job really cannot be served.
_FALSE_ALARM = "There are tasks with infeasible resource requests"
_WAY_OUT = (
    "Set RAY_ADDRESS to its head's HOST:PORT, or start a cluster on this machine with "
    "`minispark cluster create NAME` and run the script with `minispark submit --cluster NAME`"
)

_lock = threading.Lock()
_users = 0
_is_ours = False


def connect() -> None:
    """Join the cluster, or raise `SettingError` if there is none."""
    global _is_ours
    try:
        require_ray()
    except ClusterError as error:
        raise SettingError(f"master 'ray': {error}") from None
    with _lock:
        if "ray" in sys.modules and _is_connected():
            return
        address = os.environ.get("RAY_ADDRESS", "").strip()
        if address == "auto":
            address = _found_by_ray()
        _check(address)
        join_if_recorded(address)
        with _keeping_the_scripts_handlers():
            import ray

            _keep_ray_off_stdout()
            _keep_ray_at(address)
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
    """Disconnect with the last context, unless `stay` is set or the script itself joined Ray."""
    global _users, _is_ours
    with _lock:
        _users -= 1
        if _is_ours and not _users and not stay:
            _is_ours = False
            sys.modules["ray"].shutdown()


@contextlib.contextmanager
def _keeping_the_scripts_handlers() -> Iterator[None]:
    """Undo Ray's own handlers, because a script must end in the same way on every master."""
    on_exception, on_termination = sys.excepthook, signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        sys.excepthook = on_exception
        if on_termination is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_termination)


def _keep_ray_off_stdout() -> None:
    """Ray prints notices, such as a lost node's log, to stdout, and has no option to stop that."""

    def rewrite(news: dict[str, Any]) -> dict[str, Any]:
        if not _is_ours or news.get("pid") != "raylet":
            return news
        headlines = [text.partition("\n")[0] for text in news["lines"]]
        headlines = [text for text in headlines if not text.startswith(_FALSE_ALARM)]
        return news | {"lines": [_LOG_TAIL.sub("", text) for text in headlines], "is_err": True}

    ray_private.rewrite_notices(rewrite)


def _keep_ray_at(address: str) -> None:
    """Ray replaces loopback with this machine's address, and hangs if the head is not there too."""
    if ray_private.is_told_to_stay_on_loopback():  # Perhaps only since Ray was imported.
        ray_private.stay_on_loopback()
    elif (swapped := ray_private.address_that_ray_would_use(address)) != address:
        try:
            _check(swapped)
        except SettingError:
            ray_private.stay_on_loopback()


def _found_by_ray() -> str:
    """Return the address of a cluster that runs on this machine, or of the last one that did."""
    with _keeping_the_scripts_handlers():
        return ray_private.automatic_address()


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
    """Refuse a bad address, for which Ray would start its own cluster or retry for many minutes."""
    if address in ("", "local"):
        raise SettingError(f"master 'ray' needs a running Ray cluster. {_WAY_OUT}")
    if address.startswith("ray://"):
        raise _through_client()
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 1 << 16) or "/" in host:
        raise SettingError(f"RAY_ADDRESS={address!r} does not name a Ray cluster. {_WAY_OUT}")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), _ANSWER_SECONDS) as head:
            if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
                head.sendall(_HTTP2_GREETING)
                if head.recv(4, socket.MSG_WAITALL)[3:] != _HTTP2_SETTINGS:
                    raise ConnectionError("something else does, such as the dashboard")
    except (OSError, UnicodeError) as error:
        raise SettingError(
            f"no Ray cluster answers at RAY_ADDRESS={address} ({error}). {_WAY_OUT}"
        ) from None
