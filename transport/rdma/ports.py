"""Chooses an RDMA port and its GID from what Linux lists, which needs no pyverbs."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from ipaddress import IPv6Address
from pathlib import Path
from typing import NamedTuple

from .address import Address

DEVICES = Path("/sys/class/infiniband")
_DEVICE, _PORT, _GID_INDEX = (f"MINISPARK_RDMA_{name}" for name in ("DEVICE", "PORT", "GID_INDEX"))
_TRAFFIC_CLASS, _SERVICE_LEVEL, _PKEY = (
    f"MINISPARK_RDMA_{name}" for name in ("TRAFFIC_CLASS", "SERVICE_LEVEL", "PKEY")
)
_FULL_MEMBER = 0x8000
_LONGEST_GAP, _MOST_GIDS = 8, 256


class Port(NamedTuple):
    device: str
    number: int
    gid_index: int
    gid: IPv6Address
    lid: int
    """The LID is 0 on Ethernet."""
    is_roce_v2: bool
    traffic_class: int = 0
    service_level: int = 0
    pkey_index: int = 0
    pkey: int = 0xFFFF


def choose_port(settings: Mapping[str, str], interface: str | None = None) -> Port:
    """Choose a server's port, or raise an OSError that says what to do."""
    return max(usable_ports(settings), key=lambda port: _merit(port, interface))


def port_towards(peer: Address, ports: Sequence[Port]) -> Port:
    """Choose a client's port: the one that is most surely on the server's fabric."""
    if alike := [port for port in ports if bool(port.lid) == bool(peer.lid)]:
        return max(alike, key=lambda port: (_shared_bits(port.gid, peer.gid), _merit(port, None)))
    theirs, ours = ("InfiniBand", "RoCE") if peer.lid else ("RoCE", "InfiniBand")
    raise OSError(
        f"it is on {theirs}, and this host has only {ours}. Set {_DEVICE} on each host to a "
        "card of the fabric that all of them share"
    )


def usable_ports(settings: Mapping[str, str]) -> list[Port]:
    """List each GID that `settings` allow, or raise an OSError that says what to do."""
    # The other kind of card, iWARP, has no unreliable datagrams.
    cards = [d for d in sorted(DEVICES.glob("*")) if _text(d / "node_type").endswith(" CA")]
    if not cards:
        raise OSError(
            "There is no InfiniBand or RoCE device. Load the card's driver, or make a software "
            "one with `modprobe rdma_rxe && rdma link add rxe0 type rxe netdev INTERFACE`."
        )
    cards = _narrowed(cards, settings, _DEVICE)
    ports = _narrowed([p for card in cards for p in sorted(card.glob("ports/*"))], settings, _PORT)
    active = [port for port in ports if _text(port / "state").endswith(" ACTIVE")]
    if not active:
        states = ", ".join(
            f"{port.parents[1].name}/{port.name} is {_text(port / 'state').rpartition(' ')[2]}"
            for port in ports
        )
        raise OSError(
            f"No RDMA port is active: {states}. Check the cable, and bring the link up; "
            "InfiniBand also needs a subnet manager, such as opensm."
        )
    partitions = _partitions(active, settings)
    gids = [gid for port in partitions for gid in _gids(port, settings.get(_GID_INDEX, ""))]
    if not gids:
        raise OSError("No active RDMA port has a GID. Give its network interface an IP address.")
    quality = _number(settings, _TRAFFIC_CLASS, 255), _number(settings, _SERVICE_LEVEL, 15)
    return [
        _described(gid, *quality, *partitions[gid.parents[1]])
        for gid in _narrowed(gids, settings, _GID_INDEX)
    ]


def _shared_bits(ours: IPv6Address, theirs: IPv6Address) -> int:
    """Measure the common prefix. Only in IPv4 do the last 64 bits say anything of the network."""
    shared = 128 - (int(ours) ^ int(theirs)).bit_length()
    return shared if ours.ipv4_mapped or ours == theirs else min(shared, 64)


def _number(settings: Mapping[str, str], variable: str, most: int) -> int:
    text = settings.get(variable) or "0"
    with contextlib.suppress(ValueError):
        if 0 <= (number := int(text, 0)) <= most:
            return number
    raise OSError(f"{variable}={text} is not a number from 0 to {most}, in decimal or after 0x.")


def _partitions(ports: list[Path], settings: Mapping[str, str]) -> dict[Path, tuple[int, int]]:
    """Find the ports that are in the wanted partition, with its index and its key on each."""
    if not settings.get(_PKEY):
        return {port: (0, int(_text(port / "pkeys" / "0") or "ffff", 16)) for port in ports}
    wanted, found, known = _number(settings, _PKEY, 0xFFFF) | _FULL_MEMBER, {}, set()
    for port in ports:
        table = [(int(_text(entry) or "0", 16), int(entry.name)) for entry in port.glob("pkeys/*")]
        for key, index in sorted(table):  # Full membership comes last, and so wins.
            if key & ~_FULL_MEMBER:
                known.add(f"{key:#06x}")
                if key | _FULL_MEMBER == wanted:
                    found[port] = index, key
    if not found:
        raise OSError(
            f"{_PKEY}={settings[_PKEY]} matches nothing here. Have the subnet manager add this "
            f"host to the partition, or choose from: {', '.join(sorted(known))}."
        )
    return found


def _merit(port: Port, interface: str | None) -> tuple[bool, ...]:
    ipv4 = port.gid.ipv4_mapped
    is_named = ipv4 is not None and str(ipv4) == interface
    return is_named, port.lid > 0, port.is_roce_v2, ipv4 is not None, not port.gid.is_link_local


def _narrowed(paths: list[Path], settings: Mapping[str, str], variable: str) -> list[Path]:
    wanted = settings.get(variable)
    if chosen := [path for path in paths if not wanted or path.name == wanted]:
        return chosen
    names = ", ".join(dict.fromkeys(path.name for path in paths))
    raise OSError(f"{variable}={wanted} matches nothing here. Unset it, or choose from: {names}.")


def _gids(port: Path, wanted: str) -> list[Path]:
    """The table is long and filled from the start, so a long gap is taken for its end."""
    found, index = [], 0
    end = _LONGEST_GAP + (min(int(wanted), _MOST_GIDS) if wanted.isdecimal() else 0)
    while index < end:
        entry, index = port / "gids" / str(index), index + 1
        # On InfiniBand, an empty entry still has the subnet's prefix.
        if _text(entry)[20:].strip("0:"):
            found.append(entry)
            end = max(end, index + _LONGEST_GAP)
    return found


def _described(gid: Path, traffic_class: int, service_level: int, index: int, pkey: int) -> Port:
    port = gid.parents[1]
    is_infiniband = _text(port / "link_layer") == "InfiniBand"
    return Port(
        device=port.parents[1].name,
        number=int(port.name),
        gid_index=int(gid.name),
        gid=IPv6Address(_text(gid)),
        lid=int(_text(port / "lid"), 16) if is_infiniband else 0,
        is_roce_v2=_text(port / "gid_attrs" / "types" / gid.name) == "RoCE v2",
        traffic_class=traffic_class,
        service_level=service_level,
        pkey_index=index,
        pkey=pkey,
    )


def _text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:  # Linux refuses to read what does not apply.
        return ""
