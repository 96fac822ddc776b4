"""Throughput on loopback: a bare socket, the tcp transport, and the udp transport.

    make bench-transport ARGS="[--block 8] [--megabytes 1000] [--repeat 5]"

Each server is a process of its own and holds its data in memory. Each block is asked for, and read
into a new buffer, before the next. udp has 4 KiB fragments and asks for 4 MiB socket buffers.
"""

import argparse
import contextlib
import os
import socket
import statistics
import subprocess
import sys
import time

from minispark import ports

SECRET = b"benchmark"
NAMES = ("bare", "tcp", "udp")


def transport(name):
    return ports.load(ports.transport_location(name))()


def serve(name, size):
    data = memoryview(os.urandom(size))
    if name != "bare":
        listener = transport(name).listen("127.0.0.1", SECRET)
        print(listener.address, flush=True)
        listener.serve_forever(lambda name, offset, length: data[offset : offset + length])
    with socket.create_server(("127.0.0.1", 0)) as server:
        print(f"127.0.0.1:{server.getsockname()[1]}", flush=True)
        connection, _ = server.accept()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while connection.recv(1):
            connection.sendall(data)


class BareClient:
    def __init__(self, address):
        self.socket = socket.create_connection(("127.0.0.1", int(address.split(":")[1])))

    def fetch(self, name, offset, length):
        self.socket.send(b"?")
        data = bytearray(length)
        rest = memoryview(data)
        while rest:
            rest = rest[self.socket.recv_into(rest) :]
        return data


@contextlib.contextmanager
def client_of(name, size):
    command = [sys.executable, __file__, "--serve", name, str(size)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            yield (
                BareClient(address) if name == "bare" else transport(name).connect(address, SECRET)
            )
        finally:
            server.kill()


def gigabytes_a_second(client, size, blocks):
    began = time.perf_counter()
    received = sum(len(client.fetch("block", 0, size)) for _ in range(blocks))
    seconds = time.perf_counter() - began
    if received != size * blocks:
        raise SystemExit("a block came short")
    return received / seconds / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--block", type=float, default=8, help="MiB")
    parser.add_argument("--megabytes", type=float, default=1000, help="in each run")
    parser.add_argument("--repeat", type=int, default=5, help="medians of this many runs")
    args = parser.parse_args()
    size = int(args.block * 2**20)
    blocks = max(1, int(args.megabytes * 1e6 / size))
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(client_of(name, size)) for name in NAMES]
        rounds = [
            [gigabytes_a_second(c, size, blocks) for c in clients] for _ in range(args.repeat)
        ]
    for at, name in enumerate(NAMES):
        line = f"{name:<6}{statistics.median(r[at] for r in rounds):6.2f} GB/s"
        if at:
            line += (
                f"  {statistics.median(r[at] / r[at - 1] for r in rounds):.2f} of {NAMES[at - 1]}"
            )
        print(line)


if __name__ == "__main__":
    serve(sys.argv[2], int(sys.argv[3])) if sys.argv[1:2] == ["--serve"] else main()
