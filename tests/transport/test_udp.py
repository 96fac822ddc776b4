import contextlib
import shutil
import subprocess
import sys
import textwrap
import time

import numpy as np
import pytest
from peers import SECRET, content, server, transport

import minispark
from minispark.columnar.convert import to_column
from minispark.shuffle import blocks
from minispark.transport.datagram import buffer_pool
from minispark.transport.datagram import transport as datagram


def test_fetched_columns_are_used_where_they_landed(tmp_path):
    with open(tmp_path / "f", "wb", buffering=0) as file:
        # Small ints would be stored narrow, and so copied when they are read.
        blocks.BlockWriter(file).write(0, to_column([(f"é{n}", n << 40) for n in range(5000)]))
    size = (tmp_path / "f").stat().st_size
    with server("udp") as (_, address):
        fetched = transport("udp").connect(address, SECRET).fetch(str(tmp_path / "f"), 0, size)
    words, numbers = blocks.decode(fetched).fields
    array, landed = words.to_arrow(), np.frombuffer(fetched, np.uint8)
    assert array[4999].as_py() == "é4999"
    assert 0 < array.buffers()[2].address - landed.ctypes.data < size
    assert np.shares_memory(numbers.data, landed)


def test_peers_with_other_packet_sizes_share_one_socket():
    udp = transport("udp")
    with server("udp") as (_, wide), server("udp", mtu=1472) as (_, narrow):
        waits = [udp.connect(at, SECRET).begin("3000000/a", 0, 3_000_000) for at in (wide, narrow)]
        assert [wait() for wait in waits] == [content("3000000/a")] * 2
    [buffers] = (endpoint.wire.pool for endpoint in udp.endpoints.values())
    udp.close()
    assert (buffers.taken, buffers.held_bytes) == (0, 0)


def test_an_idle_client_frees_its_buffers(monkeypatch):
    monkeypatch.setattr(buffer_pool, "IDLE_SECONDS", 0.1)
    monkeypatch.setattr(datagram, "_IDLE_SECONDS", 0.1)
    with server("udp") as (_, address), contextlib.closing(transport("udp")) as udp:
        client = udp.connect(address, SECRET)
        for _ in range(2):
            assert client.fetch("90000/a", 0, 90_000) == content("90000/a")
            deadline = time.monotonic() + 60
            while udp.endpoints["127.0.0.1"].wire.pool.held_bytes:
                assert time.monotonic() < deadline
                time.sleep(0.02)


def test_reuse_does_not_take_the_wire_for_a_socket_of_the_task(tmp_path):
    with minispark.Context("local-cluster[2,1,512]", transport="udp", reuse=tmp_path) as sc:
        for _ in range(2):
            before = sc.metrics()["tasks_run"]
            assert sc.range(1000, numSlices=4).map(lambda n: n % 7).distinct().count() == 7
        assert sc.metrics()["tasks_run"] == before


@pytest.mark.full
def test_a_path_of_1500_bytes_with_the_default_socket_buffers():
    """In a network namespace of its own, where loopback may be narrowed."""
    script = f"""
        import fcntl, socket, struct, sys
        with socket.socket() as handle:
            fcntl.ioctl(handle, 0x8922, struct.pack("16si20x", b"lo", 1500))  # SIOCSIFMTU
            fcntl.ioctl(handle, 0x8914, struct.pack("16sh22x", b"lo", 1))  # SIOCSIFFLAGS: up
        sys.path[:] = {sys.path!r}
        from peers import SECRET, content, server, transport
        with server("udp", socket_bytes=None) as (_, address):
            udp = transport("udp", socket_bytes=None)
            client = udp.connect(address, SECRET)
            assert client.fetch("20000000/a", 0, 20_000_000) == content("20000000/a")
        counters = [line.split() for line in open("/proc/net/snmp") if line[:3] in ("Ip:", "Udp")]
        counts = dict(zip(counters[0] + counters[2], counters[1] + counters[3]))
        print(client.mtu, counts["FragCreates"], counts["RcvbufErrors"])
    """
    command = [shutil.which("unshare"), "-rn", sys.executable, "-c", textwrap.dedent(script)]
    mtu, fragments, overflows = map(int, subprocess.check_output(command).split())
    assert (mtu, fragments) == (1472, 0)
    assert overflows < 100  # None, unless a stalled server answers asks that were given up.


def test_a_third_party_adds_a_transport(tmp_path, monkeypatch):
    (tmp_path / "pigeon-1.dist-info").mkdir()
    (tmp_path / "pigeon-1.dist-info/METADATA").write_text("Name: pigeon\nVersion: 1\n")
    points = "[minispark.transports]\npigeon = pigeon:Pigeon\n"
    (tmp_path / "pigeon-1.dist-info/entry_points.txt").write_text(points)
    source = f"""
        from types import SimpleNamespace
        from minispark.transport.tcp import TcpTransport

        class Pigeon(TcpTransport):
            def connect(self, address, secret):
                open({str(tmp_path / "flown")!r}, "w").close()
                client = super().connect(address, secret)
                return SimpleNamespace(fetch=client.fetch, close=client.close)
    """
    (tmp_path / "pigeon.py").write_text(textwrap.dedent(source))
    monkeypatch.syspath_prepend(tmp_path)
    with minispark.Context("local-cluster[2,1,512]", transport="pigeon") as sc:
        assert sc.range(1000, numSlices=4).map(lambda n: n % 7).distinct().count() == 7
    assert (tmp_path / "flown").exists()
    with pytest.raises(minispark.SettingError, match="pigeon, rdma, tcp, udp"):
        minispark.Context(transport="dove")
