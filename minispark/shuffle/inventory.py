"""Lists a host's block files, so that one failed read finds all that the host has lost.

A block server gives its list as if it were a file: a length and a checksum, and then msgpack. A
transport may read a file in several parts, so each list has a name of its own and is kept a while.
"""

from __future__ import annotations

import contextlib
import functools
import os
import struct
from collections.abc import Callable

import msgpack
import xxhash

from .blocks import Buffer, DamagedBlock

PREFIX = "inventory-"
_HEADER = struct.Struct("<QQ")


def take(folder: str) -> dict[str, int]:
    """Return the size of each block file. A folder that is gone has none."""
    sizes = {}
    with contextlib.suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(OSError):  # It was deleted just now, or cannot be read.
                if entry.name.endswith(".blocks"):
                    sizes[entry.name] = entry.stat().st_size
    return sizes


def server(folder: str) -> Callable[[str], bytes]:
    """Return a function that gives the content of the list with a given name."""

    @functools.lru_cache(maxsize=4)
    def content(name: str) -> bytes:
        body: bytes = msgpack.packb(take(folder))
        return _HEADER.pack(len(body), xxhash.xxh3_64_intdigest(body)) + body

    return content


def fetch(read: Callable[[str, int, int], Buffer]) -> dict[str, int]:
    """Return another host's list. Raises OSError."""
    name = PREFIX + os.urandom(8).hex()
    if len(header := read(name, 0, _HEADER.size)) == _HEADER.size:
        length, checksum = _HEADER.unpack(header)
        if xxhash.xxh3_64_intdigest(body := read(name, _HEADER.size, length)) == checksum:
            sizes: dict[str, int] = msgpack.unpackb(body)
            return sizes
    raise DamagedBlock("the list of block files did not arrive whole")
