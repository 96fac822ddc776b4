"""The datagram protocol over UDP, which any machine has."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..datagram.transport import DatagramTransport
from ..port_range import bind_in_range

if TYPE_CHECKING:
    from ..datagram.wire import Wire


class UdpTransport(DatagramTransport):
    def __init__(
        self,
        patience: float = 10.0,
        mtu: int = 4096,
        socket_bytes: int | None = 4 << 20,
        batched: bool = True,
    ) -> None:
        """The path may lower `mtu`, and the system `socket_bytes`; None takes its default."""
        super().__init__(patience)
        self._options = mtu, socket_bytes, batched

    def open_wire(self, near: str, serves: bool) -> Wire:
        from .socket_wire import UdpWire, interface_towards

        if serves:
            return bind_in_range(lambda port: UdpWire(near, port, *self._options), near, "UDP")
        return UdpWire(interface_towards(near), 0, *self._options)
