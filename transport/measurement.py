"""Serves a block of test data and times fetching it, for `minispark transport check`."""

from __future__ import annotations

import contextlib
import hashlib
import statistics
import threading
import time
from typing import NamedTuple

from minispark.ports import BlockClient, Transport, TransportError

BLOCK_BYTES = 1 << 20, 8 << 20


class Measurement(NamedTuple):
    round_trip: float
    """The median seconds of a fetch of one byte."""
    rates: list[float]
    """Bytes a second, for each of `BLOCK_BYTES`."""
    resent: int | None
    """Packets asked for again, if the transport counts them."""


def serve(transport: Transport, interface: str, secret: bytes) -> str:
    """Serve the test data, and no file, until the process ends. Return the address."""
    data, listener = _test_data(secret), transport.listen(interface, secret)

    def read(name: str, offset: int, length: int) -> memoryview:
        return memoryview(data)[offset : offset + length]

    threading.Thread(target=listener.serve_forever, args=(read,), daemon=True).start()
    return listener.address


def measure(transport: Transport, address: str, secret: bytes, seconds: float) -> Measurement:
    """Fetch each size, one block at a time, for about that long. Raises TransportError."""
    data = _test_data(secret)
    with contextlib.closing(transport.connect(address, secret)) as client:
        round_trip = statistics.median(_times(client, data[:1], seconds))
        rates = [
            size / statistics.mean(_times(client, data[:size], seconds)) for size in BLOCK_BYTES
        ]
        return Measurement(round_trip, rates, getattr(client, "resent", None))


def _times(client: BlockClient, expected: bytes, seconds: float) -> list[float]:
    """Leave out the first fetch, which opens the window and pins the buffers."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 2 or time.perf_counter() < deadline:
        began = time.perf_counter()
        fetched = client.fetch("test", 0, len(expected))
        times.append(time.perf_counter() - began)
        if bytes(fetched) != expected:
            raise TransportError("the data arrived changed")
    return times[1:]


def _test_data(secret: bytes) -> bytes:
    return hashlib.shake_128(secret).digest(max(BLOCK_BYTES))
