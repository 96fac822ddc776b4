"""Describes what each transport would use on this host, for `minispark transport check`."""

from __future__ import annotations

import contextlib
import resource

from .port_range import allowed_ports
from .rdma import transport as rdma
from .rdma.address import gid_text
from .udp.transport import SOCKET_BYTES, UdpTransport

Facts = list[tuple[str, str]]


def describe(name: str, interface: str, peer: str | None) -> Facts:
    """Describe a client of `peer`, or else a server on `interface`."""
    if name == "rdma":
        return _rdma(interface, peer)
    ports = allowed_ports()
    facts = [("ports", f"{ports[0]} to {ports[-1]}" if ports else "any that is free")]
    return facts + _udp(interface, peer) if name == "udp" else facts


def _udp(interface: str, peer: str | None) -> Facts:
    transport = UdpTransport()
    end = transport.local_end(peer) if peer else interface
    with contextlib.closing(transport.fetching_wire(end)) as wire:
        buffer = f"{wire.socket_bytes >> 10:,} KiB"
        if wire.socket_bytes < SOCKET_BYTES:
            buffer += f"; for full speed, raise net.core.rmem_max and wmem_max to {SOCKET_BYTES}"
        calls = "in batches" if wire.is_batched else "one for each packet"
        return [
            ("MTU", f"{wire.mtu(peer or wire.address):,} bytes, from {end}"),
            ("socket buffer", buffer),
            ("system calls", calls + ", with segmentation offload" * wire.offloads),
        ]


def _rdma(interface: str, peer: str | None) -> Facts:
    limit, _ = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    locked = "unlimited" if limit == resource.RLIM_INFINITY else f"{limit >> 10:,} KiB"
    if missing := rdma.missing_parts():
        return [*(("missing", each) for each in missing), ("locked memory", locked)]
    from .rdma.batched_posting import BatchedPosting

    transport = rdma.RdmaTransport()
    end = transport.local_end(peer) if peer else transport.serving_end(interface)
    with contextlib.closing(transport.fetching_wire(end)) as wire:
        pools = wire.send_pool, wire.receive_pool
        most = sum(len(pool.memory) for pool in pools)
        fabric = f"InfiniBand, LID {end.lid}" if end.lid else f"RoCE v{1 + end.is_roce_v2}"
        ipv4 = f" ({end.gid.ipv4_mapped})" if end.gid.ipv4_mapped else ""
        is_batched = isinstance(wire.posting, BatchedPosting)
        return [
            ("device", end.device),
            ("port", f"{end.number} ({fabric})"),
            ("GID", f"index {end.gid_index}, {gid_text(end.gid)}{ipv4}"),
            ("MTU", f"{wire.queues.address.mtu:,} bytes"),
            ("locked memory", f"{locked}; a process pins up to {most >> 10:,} KiB of buffers"),
            ("traffic class", str(end.traffic_class)),
            ("service level", str(end.service_level)),
            ("partition key", f"{end.pkey:#06x}, index {end.pkey_index}"),
            ("work requests", "in batches" if is_batched else "through pyverbs, which is slower"),
        ]
