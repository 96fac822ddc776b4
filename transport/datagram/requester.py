"""The fetching side of the datagram protocol. It has no IO or clock: packets and time go in.

The receiver drives everything. It *asks* for packets, never for more than it has buffers posted
for, nor more of one peer than that path's window allows. An ask is thus a credit, and asking again
is the only way of resending. This file shares the buffers among the peers, and gives each its
packets; `peer.py` decides what to ask for.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from . import packets as p
from .peer import Fetch, Message, Peer
from .session import Session
from .wire import Arrivals


class Requester:
    def __init__(self, address: str, random_bytes: Callable[[int], bytes], patience: float) -> None:
        self.busy: dict[Peer, None] = {}
        """The peers that have something to send or to wait for, in the order of their turns."""
        self._address = address
        self._random_bytes = random_bytes
        self._patience = patience
        self._peers: dict[int, Peer] = {}
        self._messages: dict[int, Message] = {}
        self._room = 0

    @property
    def demand(self) -> int:
        """The number of packets that it could put to use, once its windows have grown."""
        return sum([peer.demand for peer in self.busy])

    @property
    def awaited(self) -> int:
        return sum([peer.awaited for peer in self.busy])

    def connect(self, address: str, secret: bytes, mtu: int) -> Peer:
        """Begin a handshake. Later the peer's session gets a `key`, or the peer an `error`."""
        session = Session(self._address, secret, self._random_bytes(24), mtu, self._patience)
        peer = Peer(address, session, self._messages, self._random_bytes)
        self._peers[session.number] = peer
        self.busy[peer] = None
        return peer

    def fetch(self, peer: Peer, name: str, offset: int, length: int) -> Fetch:
        fetch = Fetch(name.encode(), offset, length)
        if peer.error or len(fetch.name) > p.MAX_NAME_BYTES:
            fetch.error = peer.error or "the name is too long"
        elif not length:
            fetch.data = fetch.buffer
        else:
            peer.add(fetch)
            self.busy[peer] = None
        return fetch

    def disconnect(self, peer: Peer, reason: str) -> None:
        peer.fail(reason)
        self.busy.pop(peer, None)
        self._peers.pop(peer.session.number, None)

    def receive(self, arrivals: Arrivals, now: float) -> None:
        for kind, index, serial, subject, packet, step, count, length in p.read(arrivals):
            if (message := self._messages.get(subject)) is None:
                if kind == p.WELCOME and (greeted := self._peers.get(subject)):
                    greeted.session.welcomed(packet[:length])
                continue
            peer, parts = message.peer, message.parts
            missing, end = parts.missing, index + count
            if kind == p.DATA:
                parts.place(index, packet[p.HEADER_BYTES :], step, count, length - p.HEADER_BYTES)
            elif kind == p.SUMMARY and (body := p.opened(peer.session.key, packet[:length])):
                end = parts.summarise(body)
            else:
                continue
            peer.path.delivered(min(count, missing - parts.missing), self._room)
            peer.answered(message, serial, end, now)
            if not peer.is_busy:
                self.busy.pop(peer, None)

    def transmit(self, room: int, now: float) -> list[tuple[str, bytes]]:
        """Return the packets to send now. The wire can hold `room` unread packets."""
        self._room = free = room
        peers = list(self.busy)
        for peer in peers:
            peer.check(now)
            free -= peer.awaited
        turns = deque(peers)
        while turns and free > 0:
            peer = turns.popleft()
            if asked := peer.ask(free, room, now):
                free -= asked
                turns.append(peer)
                self.busy[peer] = self.busy.pop(peer)  # The other peers go first next time.
        outgoing = []
        for peer in peers:
            for packet in peer.flush():
                outgoing.append((peer.address, packet))
            if not peer.is_busy:
                del self.busy[peer]
        return outgoing

    def deadline(self) -> float:
        """Return the time at which to call `transmit` again, if nothing arrives before."""
        return min([peer.deadline() for peer in self.busy], default=float("inf"))
