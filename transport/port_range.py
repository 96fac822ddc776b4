"""Binds a server to a port that a firewall's owner has allowed."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Callable
from typing import TypeVar

from minispark.errors import SettingError

VARIABLE = "MINISPARK_BLOCK_PORTS"
_Bound = TypeVar("_Bound")


def allowed_ports() -> range | None:
    """Return the ports that the environment allows, or None if any will do."""
    text = os.environ.get(VARIABLE, "").strip()
    if not text:
        return None
    if match := re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", text):
        low, high = int(match[1]), int(match[2] or match[1])
        if 0 < low <= high <= 0xFFFF:
            return range(low, high + 1)
    raise SettingError(
        f"{VARIABLE}={text!r} is not a range of ports. "
        "Write LOW-HIGH, with 1 <= LOW <= HIGH <= 65535."
    )


def bind_in_range(bind: Callable[[int], _Bound], interface: str, protocol: str) -> _Bound:
    """Bind a block server to the lowest free port that the environment allows."""
    ports = allowed_ports()
    if ports is None:
        return bind(0)
    if bound := bind_first_free(bind, ports):
        return bound
    raise OSError(
        f"no {protocol} port from {ports[0]} to {ports[-1]} is free on {interface}: each is in use "
        f"or needs privileges. Every application takes one on each host, so widen {VARIABLE}, "
        "which spark.blockManager.port and spark.port.maxRetries also set."
    )


def bind_first_free(bind: Callable[[int], _Bound], ports: range) -> _Bound | None:
    """Call `bind` with each port, lowest first, until one is free. Return None if none is."""
    for port in ports:
        try:
            return bind(port)
        except OSError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                raise
    return None
