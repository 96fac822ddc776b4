"""Serves one host's block files to other hosts, from a process that no user function can stall."""

from __future__ import annotations

import os
import socket

from ..ports import Transport, load
from ..rpc import Channel
from ..shuffle import inventory
from ..shuffle.blocks import MAX_BLOCK_BYTES, read_range


def serve(
    transport_location: str, interface: str, secret: bytes, folder: str, report: socket.socket
) -> None:
    """Send the listening address, or the error, on `report`, and then serve for ever."""

    listed = inventory.server(folder)

    def read(name: str, offset: int, length: int) -> bytes:
        if name.startswith(inventory.PREFIX):
            return listed(name)[offset : offset + length]
        if name != os.path.basename(name) or length > MAX_BLOCK_BYTES:
            return b""
        return read_range(os.path.join(folder, name), offset, length)

    with report:
        try:
            transport: Transport = load(transport_location)()
            listener = transport.listen(interface, secret)
        except Exception as error:
            Channel(report).send({"error": str(error)})
            return
        Channel(report).send({"address": listener.address})
    listener.serve_forever(read)
