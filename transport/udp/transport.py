"""The datagram protocol over UDP, which any machine has."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..datagram.transport import DatagramTransport
from ..port_range import bind_in_range

if TYPE_CHECKING:
    from .socket_wire import UdpWire

SOCKET_BYTES = 4 << 20


class UdpTransport(DatagramTransport[str]):
    def __init__(
        self,
        patience: float = 10.0,
        mtu: int = 4096,
        socket_bytes: int | None = SOCKET_BYTES,
        batched: bool = True,
    ) -> None:
        """The path may lower `mtu`, and the system `socket_bytes`; None takes its default."""
        super().__init__(patience)
        self._options = mtu, socket_bytes, batched

    def serving_wire(self, interface: str) -> UdpWire:
        return bind_in_range(lambda port: self.fetching_wire(interface, port), interface, "UDP")

    def local_end(self, peer: str) -> str:
        from .socket_wire import interface_towards

        return interface_towards(peer)

    def fetching_wire(self, end: str, port: int = 0) -> UdpWire:
        from .socket_wire import UdpWire

        return UdpWire(end, port, *self._options)

    def unreachable(self, address: str) -> str:
        host, _, port = address.rpartition(":")
        return f"{host} cannot be reached on UDP port {port}"
