"""The address of a queue pair, as peers pass it to each other."""

from __future__ import annotations

import contextlib
from ipaddress import IPv6Address
from typing import NamedTuple


class Address(NamedTuple):
    gid: IPv6Address
    lid: int
    """The LID is 0 on Ethernet."""
    queue_pair: int
    qkey: int
    mtu: int

    def __str__(self) -> str:
        return "/".join(map(str, self))

    @classmethod
    def parse(cls, text: str) -> Address:
        with contextlib.suppress(ValueError):
            gid, *numbers = text.split("/")
            lid, queue_pair, qkey, mtu = map(int, numbers)
            if 0 <= lid < 1 << 16 and 0 <= queue_pair < 1 << 24 and 0 <= qkey < 1 << 31 and mtu > 0:
                return cls(IPv6Address(gid), lid, queue_pair, qkey, mtu)
        raise OSError(f"{text!r} is not GID/LID/QPN/QKEY/MTU")


def gid_text(gid: IPv6Address) -> str:
    """Write the eight groups that pyverbs wants. `exploded` may end in dotted decimal."""
    return gid.packed.hex(":", 2)
