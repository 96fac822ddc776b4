"""What every transport must do. RDMA is among them wherever the machine has a device."""

import random
import signal
from concurrent.futures import ThreadPoolExecutor
from operator import add

import numpy as np
import pytest
from peers import SECRET, content, read, server, transport

import minispark
from minispark.ports import TransportError
from minispark.transport import tcp
from minispark.transport.rdma import transport as rdma

WIRES = {
    "tcp": ("tcp", {}),
    "udp": ("udp", {}),
    "udp-ethernet": ("udp", {"mtu": 1472, "socket_bytes": None}),
    "udp-portable": ("udp", {"batched": False}),
    **({"rdma": ("rdma", {})} if rdma.is_available() else {}),
}
FILE = "3000000/a"


@pytest.fixture(scope="module", params=WIRES)
def kind(request):
    return WIRES[request.param]


@pytest.fixture(scope="module")
def address(kind):
    with server(kind[0], **kind[1]) as (_, listening):
        yield listening


@pytest.fixture
def connect(kind, monkeypatch):
    (name, options), opened = kind, []

    def connect(address, secret=SECRET, patience=60.0):
        monkeypatch.setattr(tcp, "_SILENCE_SECONDS", patience)
        if not opened:
            opened.append(
                transport(name, **options, **{"patience": patience} if name != "tcp" else {})
            )
        opened.append(opened[0].connect(address, secret))
        return opened[-1]

    yield connect
    for each in reversed(opened):
        getattr(each, "close", lambda: None)()


def test_any_range_arrives_whole(connect, address):
    client, rng = connect(address), random.Random(0)
    edges = [
        0,
        1,
        1007,
        1008,
        1009,
        1456,
        4044,
        4045,
        4079,
        4080,
        4081,
        8160,
        1 << 20,
        (1 << 20) + 1,
        3_000_000,
    ]
    for length in [*edges, *(rng.randrange(100_000) for _ in range(20))]:
        offset = rng.randrange(3_000_001 - length)
        assert client.fetch(FILE, offset, length) == read(FILE, offset, length)


def test_a_short_or_missing_file_gives_fewer_bytes(connect, address):
    client = connect(address)
    assert client.fetch(FILE, 2_999_000, 50 << 20) == content(FILE)[2_999_000:]
    assert client.fetch(FILE, 3_000_000, 10) == b""
    assert client.fetch("gone", 0, 10_000) == b""
    assert client.fetch("9/é", 0, 9) == content("9/é")


def test_many_fetches_from_two_peers_at_once(kind, connect, address):
    with server(kind[0], **kind[1]) as (_, other):
        clients = [connect(address), connect(other)]
        requests = [(f"{n * 3000}/{n}", n, n * 3000) for n in range(40)]
        waits = [clients[n % 2].begin(*request) for n, request in enumerate(requests)]
        assert [wait() for wait in waits] == [read(*request) for request in requests]


def test_clients_in_several_threads(connect, address):
    clients = [connect(address) for _ in range(4)]
    with ThreadPoolExecutor(4) as threads:
        fetched = threads.map(lambda n: clients[n].fetch(FILE, n, 200_000), range(4))
        assert list(fetched) == [read(FILE, n, 200_000) for n in range(4)]


def test_fetched_bytes_outlive_later_fetches_and_suit_numpy(connect, address):
    client = connect(address)
    first = client.fetch(FILE, 0, 80_000)
    client.fetch(FILE, 1, 80_000)
    assert first == read(FILE, 0, 80_000)
    assert np.frombuffer(first, np.int64).flags.aligned


def test_the_wrong_secret_gets_nothing(connect, address):
    with pytest.raises(TransportError, match=r"cannot connect|another secret"):
        connect(address, b"guess", patience=2.0)
    assert connect(address).fetch(FILE, 0, 5) == content(FILE)[:5]


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_silent_peer_is_a_failure_and_the_others_go_on(kind, connect, address, fate):
    healthy = connect(address, patience=2.0)
    with server(kind[0], **kind[1]) as (process, doomed):
        client = connect(doomed, patience=2.0)
        process.send_signal(fate)
        with pytest.raises(TransportError, match=r"cannot fetch|cannot be reached"):
            client.fetch(FILE, 0, 3_000_000)
    assert healthy.fetch(FILE, 0, 5) == content(FILE)[:5]


@pytest.mark.parametrize("name", [name for name in WIRES if "-" not in name])
def test_a_job_on_two_hosts(name):
    with minispark.Context("local-cluster[2,1,512]", transport=name) as sc:
        pairs = sc.range(20_000, numSlices=6).map(lambda n: (n % 5000, n))
        totals = pairs.reduceByKey(add).sortByKey().collect()
        assert totals == [(n, 4 * n + 30_000) for n in range(5000)]
        assert sc.metrics()["transport_bytes"] > 0
