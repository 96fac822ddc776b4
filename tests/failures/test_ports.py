"""Every peer here is a port that the test itself has opened, on loopback."""

import contextlib
import os
import pickle
import socket
import struct
import threading
from pathlib import Path

import pytest
from mishaps import PATIENCE_SECONDS, processes_of

from minispark.ports import TransportError
from minispark.transport import handshake, tcp

SECRET = b"secret"
CONTENT = bytes(range(256)) * 20_000


def listening(pids):
    """The (address, port) of each TCP or UDP socket on which these processes wait for peers."""
    theirs = set()
    for descriptor in (path for pid in pids for path in Path(f"/proc/{pid}/fd").iterdir()):
        with contextlib.suppress(FileNotFoundError):
            theirs.add(os.readlink(descriptor))
    found = []
    for table in Path("/proc/net").glob("[tu][cd]p*"):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            if f"socket:[{row[9]}]" in theirs and row[2].endswith(":0000"):
                address, port = row[1].split(":")
                packed = struct.pack("=I", int(address, 16)) if len(address) == 8 else bytes(4)
                found.append((socket.inet_ntoa(packed), int(port, 16)))
    return found


def ports_of(sc):
    server, children = processes_of(sc)
    return listening([server, *children])


def answer_to(data, address):
    """All that a server says before it hangs up."""
    heard = b""
    peer = socket.create_connection(address, PATIENCE_SECONDS)
    with peer, contextlib.suppress(ConnectionError):
        peer.sendall(data)
        while more := peer.recv(4096):
            heard += more
    return heard


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_udp_listens_on_loopback_and_ignores_strangers(start):
    sc = start("local-cluster[2,1,512]", transport="udp")
    shuffled = sc.range(10_000, numSlices=8).repartition(4)
    assert shuffled.count() == 10_000
    assert {host for host, _ in ports_of(sc)} == {"127.0.0.1"}
    with socket.socket(type=socket.SOCK_DGRAM) as stranger:
        for port in ports_of(sc):
            for size in (0, 1, 16, 40, 4096, 60_000):
                for kind in range(7):
                    stranger.sendto((bytes([kind, 1]) + os.urandom(size))[:size], port)
        assert sorted(shuffled.collect()) == list(range(10_000))
        with pytest.raises(BlockingIOError):
            stranger.recv(1, socket.MSG_DONTWAIT)
    assert sc.metrics()["tasks_failed"] == 0


def test_local_opens_no_port_and_a_cluster_only_loopback_ones(start):
    before = listening([os.getpid()])
    assert ports_of(start("local[2]")) == []
    assert [host for host, _ in ports_of(start("local-cluster[3,1,512]"))] == ["127.0.0.1"] * 3
    assert set(listening([os.getpid()])) <= set(before)


def test_strangers_are_refused_and_the_job_goes_on(start, tmp_path):
    sc = start("local-cluster[2,1,512]")
    shuffled = sc.range(10_000, numSlices=8).repartition(4)
    assert shuffled.count() == 10_000
    processes, ports = processes_of(sc), ports_of(sc)
    assert len(ports) == 2
    strays = [b"GET / HTTP/1.1\r\n" * 9, b"\xff" * 100_000, pickle.dumps(Trap(tmp_path / "ran"))]

    with contextlib.ExitStack() as silent:
        for host, port in ports:
            for stray in strays:
                assert len(answer_to(stray, (host, port))) <= handshake.NONCE_BYTES
            with pytest.raises(TransportError):
                tcp.TcpTransport().connect(f"{host}:{port}", b"the wrong secret")
            for _ in range(20):
                silent.enter_context(socket.create_connection((host, port)))
        assert sorted(shuffled.collect()) == list(range(10_000))

    assert not (tmp_path / "ran").exists()
    assert sc.metrics()["tasks_failed"] == 0
    assert sc.metrics()["transport_bytes"] > 0
    assert processes_of(sc) == processes


@pytest.fixture(scope="module")
def server():
    def read(name, offset, length):
        if name == "broken":
            raise OSError("the disk has failed")
        return {"é": CONTENT[offset : offset + length], "too long": CONTENT}.get(name, b"")

    listener = tcp.TcpTransport().listen("127.0.0.1", SECRET)
    threading.Thread(target=listener.serve_forever, args=(read,), daemon=True).start()
    return listener.address


@pytest.fixture
def client(server):
    with contextlib.closing(tcp.TcpTransport().connect(server, SECRET)) as client:
        yield client


def test_a_client_gets_the_bytes_that_it_asks_for_or_fewer(client):
    assert client.fetch("é", 3, 5) == CONTENT[3:8]
    assert client.fetch("gone", 0, 10) == b""
    assert client.fetch("é", 1, 2 * len(CONTENT)) == CONTENT[1:]


@pytest.mark.parametrize(("name", "reason"), [("broken", "closed"), ("too long", "longer than")])
def test_a_fetch_that_goes_wrong_names_the_peer(name, reason, client, server):
    with pytest.raises(TransportError, match=f"cannot fetch from {server}: .*{reason}"):
        client.fetch(name, 0, 10)


def test_a_proof_from_another_connection_does_not_pass(server):
    host, port = server.split(":")
    with socket.create_connection((host, port), PATIENCE_SECONDS) as first:
        ours = handshake.nonce()
        nonces = first.recv(handshake.NONCE_BYTES, socket.MSG_WAITALL) + ours
        greeting = ours + handshake.proof(SECRET, b"client", nonces)
        first.sendall(greeting)
        assert first.recv(handshake.PROOF_BYTES)
    assert len(answer_to(greeting, (host, port))) == handshake.NONCE_BYTES


def test_a_client_refuses_a_server_that_only_reflects_its_proof():
    def pretend():
        with impostor.accept()[0] as peer:
            peer.sendall(handshake.nonce())
            greeting = peer.recv(handshake.NONCE_BYTES + handshake.PROOF_BYTES, socket.MSG_WAITALL)
            peer.sendall(greeting[handshake.NONCE_BYTES :])

    with socket.create_server(("127.0.0.1", 0)) as impostor:
        threading.Thread(target=pretend).start()
        with pytest.raises(TransportError, match="does not know this application's secret"):
            tcp.TcpTransport().connect(f"127.0.0.1:{impostor.getsockname()[1]}", SECRET)


def test_a_silent_server_is_given_up(monkeypatch):
    monkeypatch.setattr(tcp, "_SILENCE_SECONDS", 0.1)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(TransportError, match="timed out"),
    ):
        tcp.TcpTransport().connect(f"127.0.0.1:{silent.getsockname()[1]}", SECRET)


def test_block_servers_keep_to_a_port_range(start):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        first = taken.getsockname()[1]
        sc = start("local-cluster[2,1,512]", {"spark.blockManager.port": first})
        ports = {port for _, port in ports_of(sc)}
        assert len(ports) == 2 and ports <= set(range(first + 1, first + 17))
        assert sc.range(100, numSlices=4).repartition(3).sum() == 4950
