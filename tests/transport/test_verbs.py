"""The verbs wire, and whole jobs over it, on a real device or Soft-RoCE: `make test-rxe`."""

import contextlib
import json
import os
import random
import resource
import subprocess
import threading
import time
from collections import Counter
from importlib import import_module
from ipaddress import IPv6Address
from operator import add
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import minispark
from minispark.cli import main
from minispark.errors import SettingError
from minispark.transport import measurement
from minispark.transport.datagram import buffer_pool
from minispark.transport.rdma import transport
from minispark.transport.rdma.ports import choose_port

pytestmark = pytest.mark.rxe

# Device to link. Only the guest has these, and made them for netem.
GUEST_LINKS = dict(pair.split(":") for pair in os.environ.get("RXE_GUEST_LINKS", "").split())
FAULTS = "loss 5% duplicate 5% delay 2ms reorder 25%"
PATIENCE = 60


def module(name):
    """These need pyverbs, which collecting this file must not."""
    return import_module(f"minispark.transport.rdma.{name}")


@pytest.fixture
def opened():
    with contextlib.ExitStack() as stack:

        def opened(batched=True):
            wire = module("verbs").VerbsWire(choose_port(os.environ), batched)
            return stack.enter_context(contextlib.closing(wire))

        yield opened


@pytest.fixture(params=["BatchedPosting", "ChainedPosting"])
def wire(request, opened):
    def wire():
        made = opened(batched=request.param == "BatchedPosting")
        assert type(made.posting).__name__ == request.param
        return made

    return wire


@pytest.fixture
def memlock():
    before = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    yield lambda limit: resource.setrlimit(resource.RLIMIT_MEMLOCK, (limit, before[1]))
    resource.setrlimit(resource.RLIMIT_MEMLOCK, before)


def received(wire, count):
    packets = []
    while len(packets) < count:
        memory, bursts = wire.receive(PATIENCE)
        for start, step, number, length in bursts:
            packets += (bytes(memory[start + n * step :][:length]) for n in range(number))
    return packets


def exchange(sender, receiver, count):
    rows = np.random.default_rng(count).integers(0, 256, (count, sender.mtu(receiver.address)), "B")
    data = memoryview(rows[:, 16:].tobytes())[:-9]
    sender.send_many(receiver.address, bytearray(rows[:, :16].tobytes()), data, rows.shape[1] - 16)
    assert received(receiver, count) == [*map(bytes, rows[:-1]), bytes(rows[-1, :-9])]


def pinned_bytes():
    """By the kernel's count."""
    return int(Path("/proc/self/status").read_text().split("VmPin:")[1].split()[0]) << 10


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def test_rdma_is_available_and_finding_out_leaves_nothing_open():
    before = descriptors()
    transport.RdmaTransport()
    assert transport.is_available()  # Or else the contract's tests have left it out.
    assert descriptors() == before


def test_start_up_lists_the_devices_when_the_named_one_is_absent(monkeypatch):
    device = choose_port(os.environ).device
    monkeypatch.setenv("MINISPARK_RDMA_DEVICE", "absent")
    with pytest.raises(SettingError, match=f"choose from: .*{device}"):
        transport.RdmaTransport()


def test_python_writes_an_ipv4_gid_with_dots_and_a_route_is_still_made(opened, monkeypatch):
    monkeypatch.setattr(IPv6Address, "exploded", "0000:0000:0000:0000:0000:ffff:192.0.2.1")
    both = opened()
    both.make_room(1)
    exchange(both, both, 1)


def test_the_settings_reach_the_address_handle_and_the_queue_pair(opened, monkeypatch):
    queues, made = module("queues"), []
    handle = queues.AH
    monkeypatch.setattr(queues, "AH", lambda pd, attr: made.append(attr) or handle(pd, attr=attr))
    default = choose_port(os.environ)
    for name, value in {"TRAFFIC_CLASS": 106, "SERVICE_LEVEL": 3, "PKEY": default.pkey}.items():
        monkeypatch.setenv(f"MINISPARK_RDMA_{name}", str(value))
    both = opened()
    both.make_room(10)
    exchange(both, both, 10)
    assert (made[0].sl, made[0].traffic_class if made[0].is_global else 106) == (3, 106)
    # Soft-RoCE takes any index, whereas a card's table may have only the one.
    index, pkey_index_mask = 1 if GUEST_LINKS else default.pkey_index, 16
    with contextlib.closing(module("verbs").VerbsWire(default._replace(pkey_index=index))) as other:
        assert other.queues.pair.query(pkey_index_mask)[0].pkey_index == index


def test_packets_of_any_length_and_number_arrive(wire):
    sender, receiver = wire(), wire()
    assert receiver.receive(0) is None
    assert receiver.make_room(600) == 640
    mtu = sender.mtu(receiver.address)
    packets = [random.Random(n).randbytes(n) for n in (1, 17, mtu - 1, mtu)]
    for packet in [bytes(mtu + 1), *packets]:
        sender.send(receiver.address, packet)
    assert received(receiver, 4) == packets
    for count in (1, 63, 64, 65, 600):
        receiver.make_room(count)
        exchange(sender, receiver, count)


def test_an_unknown_layout_falls_back_to_chains(opened, monkeypatch):
    layout = module("c_layout")
    monkeypatch.setattr(layout, "COMPLETION", np.dtype([("a", "u8"), ("b", "u4"), ("c", "u4")]))
    fallen = opened()
    assert isinstance(fallen.posting, module("chained_posting").ChainedPosting)
    fallen.make_room(10)
    exchange(fallen, fallen, 10)


@pytest.mark.parametrize("address", ["", "127.0.0.1:80", "::1/0/1/1", "x/0/1/1/1", "::1/0/-1/1/1"])
def test_a_bad_address(opened, address):
    sender = opened()
    with pytest.raises(OSError, match="is not GID"):
        sender.mtu(address)
    sender.send(address, b"lost")


def test_what_was_meant_for_an_earlier_queue_pair_is_dropped(opened):
    sender, receiver = opened(), opened()
    receiver.make_room(4)
    address = receiver.queues.address
    sender.send(str(address._replace(qkey=address.qkey ^ 1)), b"stale")
    sender.send(receiver.address, b"fresh")
    assert received(receiver, 1) == [b"fresh"]


def test_waiting_takes_no_cpu_and_lets_other_threads_run(wire):
    sender, receiver = wire(), wire()
    receiver.make_room(4)
    exchange(sender, receiver, 1)
    began, used = time.monotonic(), time.thread_time()
    assert receiver.receive(2.0) is None
    assert time.monotonic() - began >= 2.0
    assert time.thread_time() - used < 0.2
    later = threading.Timer(0.2, sender.send, (receiver.address, b"wake"))
    later.start()
    assert received(receiver, 1) == [b"wake"]
    later.join()


def test_a_receiver_sleeps_until_the_packet_that_ends_an_answer(wire):
    sender, receiver = wire(), wire()
    receiver.make_room(4)
    fragments = receiver.address, bytearray(32), memoryview(bytes(200)), 100, True

    def answer():
        sender.send_many(*fragments)
        time.sleep(0.5)
        sender.send(receiver.address, b"summary")

    assert receiver.receive(0.1) is None
    later = threading.Timer(2.0, answer)
    later.start()
    _, bursts = receiver.receive(PATIENCE)
    later.join()
    assert [burst[2:] for burst in bursts] == [(2, 116), (1, 7)]
    sender.send_many(*fragments)  # If the last packet is lost, the others are still found.
    assert len(receiver.receive(1.0)[1]) == 1


def test_buffers_are_pinned_on_demand_and_none_leak(wire, monkeypatch):
    before = pinned_bytes(), descriptors()
    sender, receiver = wire(), wire()
    assert receiver.receive_pool.held_bytes == sender.send_pool.held_bytes == 0
    monkeypatch.setattr(buffer_pool, "IDLE_SECONDS", 0)
    for _ in range(2):  # The second time, the slabs are registered anew.
        receiver.make_room(300)
        exchange(sender, receiver, 300)
        receiver.make_room(0)
        assert pinned_bytes() - before[0] >= 300 * 4096
        deadline = time.monotonic() + PATIENCE
        while sender.send_pool.held_bytes or receiver.receive_pool.held_bytes:
            sender.rest()
            receiver.rest()
            assert time.monotonic() < deadline
            assert receiver.receive_pool.taken == 0
    sender.close()
    receiver.close()
    assert (pinned_bytes(), descriptors()) == before
    with pytest.raises(OSError, match="closed"):
        receiver.receive(0)


def test_the_least_memlock_is_respected_and_is_enough(wire, memlock):
    memlock(2 << 20)
    before, both = pinned_bytes(), wire()
    assert both.make_room(100_000) >= 100
    for _ in range(3):
        exchange(both, both, both.make_room(100_000))
    assert pinned_bytes() - before <= 2 << 20


def test_a_queue_pair_that_fails_starts_again(wire):
    from pyverbs.qp import QPAttr

    both = wire()
    both.make_room(200)
    exchange(both, both, 10)
    error_state, state_mask = 6, 1
    both.queues.pair.modify(QPAttr(qp_state=error_state), state_mask)
    both.send(both.address, b"lost")
    assert both.receive(1.0) is None
    exchange(both, both, 200)
    assert 200 <= both.make_room(200) <= both.receive_pool.taken <= 200 + 2 * 64


def test_address_handles_are_bounded(wire, monkeypatch):
    monkeypatch.setattr(module("verbs"), "_MOST_ROUTES", 2)
    sender, receivers = wire(), [wire() for _ in range(4)]
    for receiver in receivers:
        receiver.make_room(2)
    for receiver in receivers * 2:
        sender.send(receiver.address, receiver.address.encode())
    assert len(sender._routes) == 2
    for receiver in receivers:
        assert received(receiver, 2) == [receiver.address.encode()] * 2


def test_queue_pairs_and_pinned_memory_are_flat_from_2_to_64_peers():
    from benchmarks.verbs import footprints

    few, many = footprints([2, 64])
    assert few == many
    assert few[0] == 1
    assert 0 < few[1] <= 8 << 20


def test_the_check_names_the_card_and_measures_it():
    port = choose_port(os.environ, "127.0.0.1")
    secret = "the secret"
    address = measurement.serve(transport.RdmaTransport(), "127.0.0.1", secret.encode())
    arguments = ["transport", "check", "--secret", secret, f"--peer=rdma={address}", "--seconds=0"]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 0, result.output
    facts = {line[:18].strip(): line[18:] for line in result.output.split("rdma\n")[1].splitlines()}
    assert facts["device"] == port.device
    assert facts["port"].startswith(f"{port.number} (")
    assert facts["GID"].startswith(f"index {port.gid_index}, {port.gid.packed.hex(':', 2)}")
    assert facts["MTU"] == f"{int(address.rpartition('/')[2]):,} bytes"
    assert "pins up to" in facts["locked memory"]
    assert float(facts["8 MiB blocks"].split()[0].replace(",", "")) > 0


def cluster():
    """Compiling would take the emulated guest a minute."""
    return minispark.Context("local-cluster[2,1,512]", transport="rdma", compile="off")


def word_count_and_sort(sc):
    rng = random.Random(0)
    words = [rng.randbytes(12).hex() for _ in range(20_000)]
    lines = [" ".join(rng.choices(words, k=10)) for _ in range(4000)]
    pairs = sc.parallelize(lines, 4).flatMap(str.split).map(lambda word: (word, 1))
    assert dict(pairs.reduceByKey(add).collect()) == Counter(" ".join(lines).split())
    counted = sc.metrics()["transport_bytes"]
    assert counted > 0
    records = [(rng.randbytes(8).hex(), rng.randbytes(100).hex()) for _ in range(10_000)]
    assert sc.parallelize(records, 4).sortByKey().collect() == sorted(records)
    assert sc.metrics()["transport_bytes"] > counted


def test_a_word_count_and_a_sort():
    with cluster() as sc:
        word_count_and_sort(sc)


def tc(command):
    return subprocess.check_output(["tc", *command.split()], text=True)


def use_device(sc, device):
    """For the executors' fetches. Their wires are not open yet, and the block servers' are."""

    def use(_):
        os.environ["MINISPARK_RDMA_DEVICE"] = device
        return os.getpid()

    executors = set()
    while len(executors) < 2:
        executors.update(sc.range(8, numSlices=8).map(use).collect())


if GUEST_LINKS:

    def test_a_word_count_and_a_sort_with_loss_duplication_and_reordering(monkeypatch):
        serving, fetching = GUEST_LINKS
        monkeypatch.setenv("MINISPARK_RDMA_DEVICE", serving)
        with contextlib.ExitStack() as stack:
            for link in GUEST_LINKS.values():
                tc(f"qdisc add dev {link} root netem limit 100000 {FAULTS}")
                stack.callback(tc, f"qdisc del dev {link} root")
            sc = stack.enter_context(cluster())
            use_device(sc, fetching)
            word_count_and_sort(sc)
            (data,) = json.loads(tc(f"-j -s qdisc show dev {GUEST_LINKS[serving]}"))
            assert data["bytes"] > sc.metrics()["transport_bytes"]
            assert data["drops"] > 10
