"""The datagram protocol over RDMA unreliable datagrams, on InfiniBand or RoCE."""

from __future__ import annotations

import os
import resource
from importlib import import_module
from typing import TYPE_CHECKING

from minispark.errors import SettingError

from ..datagram.transport import DatagramTransport
from .address import Address
from .ports import Port, choose_port, port_towards, usable_ports

if TYPE_CHECKING:
    from ..datagram.wire import Wire
    from .verbs import VerbsWire

_LEAST_MEMLOCK = 2 << 20


class RdmaTransport(DatagramTransport[Port]):
    def __init__(self, patience: float = 10.0) -> None:
        super().__init__(patience)
        self._ports: list[Port] = []
        if missing := missing_parts():
            raise SettingError(
                "transport='rdma' cannot work here:\n"
                + "".join(f"- {each}\n" for each in missing)
                + "transport='udp' runs the same protocol on any machine."
            )

    def serving_wire(self, interface: str) -> Wire:
        return self.fetching_wire(self.serving_end(interface))

    def serving_end(self, interface: str) -> Port:
        return choose_port(os.environ, interface)

    def local_end(self, peer: str) -> Port:
        self._ports = self._ports or usable_ports(os.environ)
        return port_towards(Address.parse(peer), self._ports)

    def fetching_wire(self, end: Port) -> VerbsWire:
        from .verbs import VerbsWire

        return VerbsWire(end)

    def unreachable(self, address: str) -> str:
        try:
            peer = Address.parse(address)
        except OSError:
            return "the peer cannot be reached"
        host = f"LID {peer.lid}" if peer.lid else peer.gid.ipv4_mapped or peer.gid
        way = "InfiniBand" if peer.lid else "RoCE (UDP port 4791)"
        return f"{host} cannot be reached on {way}, queue pair {peer.queue_pair}"


def is_available() -> bool:
    return not missing_parts()


def missing_parts() -> list[str]:
    """List all that the machine lacks, so that setting it up takes one attempt."""
    missing = []
    try:
        import_module("pyverbs.device")
    except ImportError as error:
        missing.append(
            f"pyverbs cannot be imported ({error}). It is part of rdma-core: run `apt install "
            "python3-pyverbs` or `dnf install python3-pyverbs`, and use the system's Python or a "
            "venv made from it with --system-site-packages. The pyverbs on PyPI is not the same."
        )
    try:
        port = choose_port(os.environ)
        if not missing:
            from .queues import open_device

            open_device(port.device).close()
    except OSError as error:
        missing.append(str(error))
    limit, _ = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    if limit != resource.RLIM_INFINITY and limit < _LEAST_MEMLOCK:
        missing.append(
            f"The memlock limit is {limit >> 10} KiB; it needs {_LEAST_MEMLOCK >> 10}, and can use "
            "8192. Raise it with `ulimit -l`, in /etc/security/limits.conf, with systemd's "
            "LimitMEMLOCK, or with Docker's `--ulimit memlock`."
        )
    return missing
