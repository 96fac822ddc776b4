"""The verbs wire: its cost for each fragment, and what it holds as peers are added.

    python benchmarks/verbs.py [--fragments 5120] [--repeat 5]

It needs an RDMA device; `make bench-rdma` finds or makes one. A fragment's time covers posting a
receive, copying the fragment to a buffer, sending it, and polling both ends.
"""

import argparse
import contextlib
import json
import os
import signal
import statistics
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path

import numpy as np
from pyverbs.wr import SGE, RecvWR, SendWR

from minispark.transport.rdma.ports import choose_port
from minispark.transport.rdma.queues import BATCH, SEND
from minispark.transport.rdma.transport import RdmaTransport
from minispark.transport.rdma.verbs import VerbsWire

SECRET = b"benchmark"
BLOCK = bytes(256 << 10)
BLOCKS = 64
MAY_PIN_ANY_AMOUNT = 1 << 14  # CAP_IPC_LOCK


def through_the_wire(wire, rows):
    wire.make_room(BATCH)
    headers, data = bytearray(rows[:, :16].tobytes()), memoryview(rows[:, 16:].tobytes())

    def move():
        wire.send_many(wire.address, headers, data, rows.shape[1] - 16)
        left = BATCH
        while left:
            left -= sum(count for _, _, count, _ in wire.receive(10)[1])
        wire.make_room(BATCH)

    return move


def an_object_each(wire, rows):
    """The plain use of pyverbs, on the same queue pair and buffers."""
    queues, route = wire.queues, wire.queues.route(wire.queues.address)
    target = route.handle, route.address.queue_pair, route.address.qkey
    size = rows.shape[1]

    def places(pool):
        return [(each, pool.addresses[each], pool.lkeys[each]) for each in pool.take(BATCH)]

    receives, sends = places(wire.receive_pool), places(wire.send_pool)

    def move():
        for buffer, address, key in receives:
            queues.pair.post_recv(RecvWR(buffer, 1, [SGE(address, size + 40, key)]))
        for row, (buffer, address, key) in zip(rows, sends, strict=True):
            wire.send_pool.memory[buffer * wire.send_pool.buffer_bytes :][:size] = row.data
            request = SendWR(buffer, opcode=SEND, num_sge=1, sg=[SGE(address, size, key)])
            request.set_wr_ud(*target)
            queues.pair.post_send(request)
        for completions in (queues.sent, queues.received):
            left = BATCH
            while left:
                count, done = completions.queue.poll(left)
                assert not any(each.status for each in done)
                left -= count

    return move


WAYS = {
    "objects": (an_object_each, False),
    "chains": (through_the_wire, False),
    "batches": (through_the_wire, True),
}


def seconds_each(way, fragments, size):
    prepare, batched = WAYS[way]
    with contextlib.closing(VerbsWire(choose_port(os.environ), batched)) as wire:
        if batched and type(wire.posting).__name__ != "BatchedPosting":
            sys.exit("this pyverbs is laid out in an unknown way, so batches are not used")
        move = prepare(wire, np.ones((BATCH, min(size, wire.mtu(wire.address))), np.uint8))
        for _ in range(4):
            move()
        batches = -(-fragments // BATCH)
        began = time.perf_counter()
        for _ in range(batches):
            move()
        return (time.perf_counter() - began) / (batches * BATCH)


def serve(count):
    """Start listeners, each with a queue pair of its own, and give their addresses."""
    transport = RdmaTransport()
    for _ in range(count):
        listener = transport.listen("127.0.0.1", SECRET)
        arguments = (lambda name, offset, length: BLOCK[:length],)
        threading.Thread(target=listener.serve_forever, args=arguments, daemon=True).start()
        yield listener.address


@contextlib.contextmanager
def servers(count):
    """Their addresses. They share few processes, which are slow to start in the guest."""
    children = []
    each = count if int(status("CapEff"), 16) & MAY_PIN_ANY_AMOUNT else 2
    reading, writing = os.pipe()
    try:
        for _ in range(count // each):
            if not (child := os.fork()):
                try:
                    os.write(writing, "".join(f"{at}\n" for at in serve(each)).encode())
                    os.close(writing)
                    signal.pause()
                except Exception:
                    traceback.print_exc()
                finally:
                    os._exit(1)
            children.append(child)
        os.close(writing)
        with open(reading) as lines:
            addresses = lines.read().split()
        assert len(addresses) == count, "a server did not start"
        yield addresses
    finally:
        for child in children:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def status(field):
    return Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]


def pinned_bytes():
    return int(status("VmPin")) << 10


def queue_pairs():
    listed = json.loads(subprocess.check_output(["rdma", "-j", "resource", "show", "qp"]))
    return sum(pair.get("pid") == os.getpid() for pair in listed)


def footprints(peer_counts):
    """A client's queue pairs and pinned bytes, by the kernel's count, after fetching from all."""
    with servers(max(peer_counts)) as addresses:
        for count in peer_counts:
            pairs, pinned = queue_pairs(), pinned_bytes()
            with contextlib.closing(RdmaTransport(patience=120)) as transport:
                clients = [transport.connect(address, SECRET) for address in addresses[:count]]
                waits = [clients[n % count].begin("block", 0, len(BLOCK)) for n in range(BLOCKS)]
                assert all(len(wait()) == len(BLOCK) for wait in waits)
                pinned = pinned_bytes() - pinned  # At once: an idle client lets go of it.
                yield queue_pairs() - pairs, pinned


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fragments", type=int, default=5120)
    parser.add_argument("--repeat", type=int, default=5, help="medians of this many runs")
    args = parser.parse_args()
    with contextlib.closing(VerbsWire(choose_port(os.environ))) as wire:
        mtu = wire.mtu(wire.address)
    for size in (64, mtu):
        rounds = [
            {way: seconds_each(way, args.fragments, size) for way in WAYS}
            for _ in range(args.repeat)
        ]
        for way in WAYS:
            each = statistics.median(r[way] for r in rounds)
            ratio = statistics.median(r["objects"] / r[way] for r in rounds)
            print(f"{way:<8} {size:4} bytes {each * 1e6:8.2f} µs each {ratio:5.1f}x", flush=True)
    counts = [2, 8, 64]
    for count, (pairs, pinned) in zip(counts, footprints(counts), strict=True):
        print(
            f"{count:2} peers  {pairs} queue pair  {pinned / (1 << 20):.2f} MiB pinned", flush=True
        )


if __name__ == "__main__":
    main()
