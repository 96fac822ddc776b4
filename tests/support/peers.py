"""Servers in processes of their own, and a simulated cluster on the lossy network."""

import contextlib
import functools
import random
import socket
import subprocess
import sys
import time

from lossy_network import LossyNetwork

from minispark import ports
from minispark.shuffle.blocks import read_range
from minispark.transport.datagram.requester import Requester
from minispark.transport.datagram.responder import Responder

SECRET = b"secret"


@functools.cache
def content(name):
    """The file named "300/a" has 300 bytes."""
    size, _, _ = name.partition("/")
    return random.Random(name).randbytes(int(size))


_stall_once = functools.cache(time.sleep)


def read(name, offset, length):
    if name.startswith("slow/"):
        _, seconds, name = name.split("/", 2)
        _stall_once(float(seconds))
    if name.startswith("/"):
        return read_range(name, offset, length)
    return content(name)[offset : offset + length] if name[:1].isdigit() else b""


def transport(name, **options):
    return ports.load(ports.transport_location(name))(**options)


def free_ports(count):
    """Consecutive ports, below those that the system hands out unasked."""
    while True:
        first = random.SystemRandom().randrange(20_000, 32_000)
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            for port in range(first, first + count):
                for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
                    stack.enter_context(socket.socket(type=kind)).bind(("127.0.0.1", port))
            return range(first, first + count)


@contextlib.contextmanager
def server(name, **options):
    """Gives the process and its address."""
    command = [sys.executable, __file__, name, repr(options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


class Simulation:
    """One receiver and its senders."""

    def __init__(self, seed, faults, mtus, mtu=1024, buffers=64, patience=30.0):
        self.network = LossyNetwork(seed, faults)
        self.wire = self.network.wire(mtu, buffers)
        self.requester = Requester(self.wire.address, self.network.random.randbytes, patience)
        self.servers = {}
        self.stalled = set()
        """The wires of servers that wait for their disks."""
        self.peers = [self.connect(self.start_server(self.network.wire(m, 32))) for m in mtus]

    def start_server(self, wire, secret=SECRET):
        wire.make_room(256)
        self.servers[wire] = Responder(secret, self.network.random.randbytes(16), read, wire)
        return wire.address

    def connect(self, address):
        return self.requester.connect(address, SECRET, self.wire.mtu(address))

    def fetch(self, peer, *request):
        return self.requester.fetch(peer, *request)

    @property
    def resent(self):
        return sum(peer.resent for peer in self.peers)

    def run(self, fetches):
        while not all(fetch.has_ended() for fetch in fetches):
            self.step()
            assert self.network.now < 3600

    def step(self):
        network, requester = self.network, self.requester
        room = self.wire.make_room(requester.demand)
        for address, packet in requester.transmit(room, network.now):
            self.wire.send(address, packet)
        assert requester.awaited <= room
        # Like an endpoint, it wakes every second; a longer gap would not count as silence.
        network.advance(min(requester.deadline(), network.now + (1 if requester.busy else 0.01)))
        for wire, responder in self.servers.items():
            if wire.has_arrivals:
                responder.receive(wire.receive(0))
                wire.make_room(0)
            while responder.has_asks and wire not in self.stalled:
                responder.answer(network.now)
        if arrivals := self.wire.receive(0):
            requester.receive(arrivals, network.now)

    def leaks(self):
        """What is still held once all has gone quiet and the wires are closed."""
        held = self.requester.awaited + len(self.requester._messages)
        for wire in (self.wire, *self.servers):
            wire.close()
            held += wire.pool.taken
        for responder in self.servers.values():
            responder.expire(self.network.now + 60)
            held += responder.held_bytes
        return held


if __name__ == "__main__":
    import ast

    listener = transport(sys.argv[1], **ast.literal_eval(sys.argv[2])).listen("127.0.0.1", SECRET)
    print(listener.address, flush=True)
    listener.serve_forever(read)
