"""A seeded network in memory that loses, repeats, reorders and forges packets, on its own clock."""

from __future__ import annotations

import heapq
import itertools
import random
from dataclasses import dataclass

from minispark.transport.datagram.buffer_pool import BufferPool
from minispark.transport.datagram.packets import HEADER_BYTES
from minispark.transport.datagram.wire import Arrivals


@dataclass(frozen=True)
class Faults:
    """Each is a chance for each packet, except the delay, which varies by up to `jitter` times."""

    loss: float = 0.0
    duplication: float = 0.0
    garbage: float = 0.0
    corruption: float = 0.0
    delay: float = 0.0002
    jitter: float = 0.0


class LossyNetwork:
    def __init__(self, seed: int, faults: Faults) -> None:
        self.now = 0.0
        self.faults = faults
        self.random = random.Random(seed)
        self.wires: dict[str, LossyWire] = {}
        self._order = itertools.count()
        self._travelling: list[tuple[float, int, str, bytes]] = []

    def wire(self, mtu: int, buffers: int) -> LossyWire:
        wire = LossyWire(self, f"lossy-{next(self._order)}", mtu, buffers)
        self.wires[wire.address] = wire
        return wire

    def carry(self, peer: str, packet: bytes) -> None:
        faults, chance = self.faults, self.random.random
        packets = [packet] * ((chance() >= faults.loss) + (chance() < faults.duplication))
        if packets and chance() < faults.corruption:
            at = self.random.randrange(len(packet))
            packets[0] = packet[:at] + bytes([packet[at] ^ 0x10]) + packet[at + 1 :]
        if chance() < faults.garbage:
            # Half begin like a real packet, so that they get past the first check.
            junk = self.random.randbytes(self.random.randrange(len(packet) + 1))
            packets.append(packet[:2] + junk[2:] if chance() < 0.5 else junk)
        for each in packets:
            arrival = self.now + faults.delay * (1 + faults.jitter * chance())
            heapq.heappush(self._travelling, (arrival, next(self._order), peer, each))

    def advance(self, until: float) -> None:
        """Move the clock to the next arrivals, or to `until` if that is sooner."""
        if self._travelling:
            until = min(until, self._travelling[0][0] + self.faults.delay / 4)
        self.now = max(self.now, until)
        while self._travelling and self._travelling[0][0] <= self.now:
            _, _, peer, packet = heapq.heappop(self._travelling)
            if wire := self.wires.get(peer):
                wire.land(packet)


class LossyWire:
    """Like a queue pair, it drops a packet that is too long or finds no buffer posted."""

    def __init__(self, network: LossyNetwork, address: str, mtu: int, buffers: int) -> None:
        self.address = address
        self.overflows = 0
        self.sent_bytes = 0
        self.pool = BufferPool(mtu, 8 << 20)
        self._network = network
        self._mtu = mtu
        self._most_buffers = buffers
        self._posted: list[int] = []
        self._filled: list[tuple[int, int]] = []
        self._lent: list[int] = []

    @property
    def has_arrivals(self) -> bool:
        return bool(self._filled)

    def mtu(self, peer: str) -> int:
        return self._mtu

    def make_room(self, packets: int) -> int:
        self._posted += self._lent
        self._lent = []
        held = len(self._posted) + len(self._filled)
        for _ in range(min(packets, self._most_buffers) - held):
            self._posted += self.pool.take(1)
        return len(self._posted) + len(self._filled)

    def send(self, peer: str, packet: bytes) -> None:
        self.sent_bytes += len(packet)
        self._network.carry(peer, packet)

    def send_many(
        self, peer: str, headers: bytearray, data: memoryview, each: int, more: bool = False
    ) -> None:
        for at in range(len(headers) // HEADER_BYTES):
            header = headers[at * HEADER_BYTES : (at + 1) * HEADER_BYTES]
            self.send(peer, bytes(header + data[at * each : (at + 1) * each]))

    def land(self, packet: bytes) -> None:
        if not self._posted or len(packet) > self._mtu:
            self.overflows += 1
            return
        buffer = self._posted.pop(0)
        self.pool.memory[buffer * self._mtu :][: len(packet)] = packet
        self._filled.append((buffer, len(packet)))

    def receive(self, timeout: float) -> Arrivals | None:
        """It never waits: only the network moves the clock."""
        self.make_room(0)
        if not self._filled:
            return None
        bursts, step = [], self._mtu
        for buffer, length in self._filled:
            start, _, count, same = bursts[-1] if bursts else (0, 0, 0, -1)
            if (start + count * step, same) == (buffer * step, length):
                bursts[-1] = start, step, count + 1, length
            else:
                bursts.append((buffer * step, step, 1, length))
        self._lent, self._filled = [buffer for buffer, _ in self._filled], []
        return self.pool.memory, bursts

    def rest(self) -> None:
        self.pool.shrink(self._network.now)

    def close(self) -> None:
        buffers = [*self._posted, *self._lent, *(buffer for buffer, _ in self._filled)]
        for buffer in buffers:
            self.pool.give_back(range(buffer, buffer + 1))
        self._posted, self._lent, self._filled = [], [], []
        self._network.wires.pop(self.address, None)
