"""A peer that drops packets is named soon, and one that is only slow is waited for."""

import contextlib
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from peers import SECRET, content, free_ports, server, transport

from minispark.ports import TransportError
from minispark.transport import tcp


def test_tcp_to_a_port_that_drops_packets(monkeypatch):
    """A listener whose backlog is full drops new connections silently, as a firewall does."""
    monkeypatch.setattr(tcp, "_CONNECT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full:
        port = full.getsockname()[1]
        cause = rf"^127.0.0.1 cannot be reached on TCP port {port}: nothing answered .* firewall"
        with (
            socket.create_connection(("127.0.0.1", port)),
            pytest.raises(TransportError, match=cause),
        ):
            transport("tcp").connect(f"127.0.0.1:{port}", SECRET)


def test_tcp_to_a_closed_port():
    [port] = free_ports(1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", port))
        with pytest.raises(TransportError, match=f"on TCP port {port}: the connection was refused"):
            transport("tcp").connect(f"127.0.0.1:{port}", SECRET)


def test_udp_to_a_port_that_drops_packets():
    with socket.socket(type=socket.SOCK_DGRAM) as deaf:
        deaf.bind(("127.0.0.1", 0))
        port = deaf.getsockname()[1]
        cause = rf"^127.0.0.1 cannot be reached on UDP port {port}: nothing answered .* firewall"
        with contextlib.closing(transport("udp", patience=0.3)) as udp:
            with pytest.raises(TransportError, match=cause):
                udp.connect(f"127.0.0.1:{port}", SECRET)
            assert not udp.endpoints["127.0.0.1"].requester._peers


def test_a_tcp_server_that_is_stopped_for_longer_than_a_connect_may_take(monkeypatch):
    monkeypatch.setattr(tcp, "_CONNECT_SECONDS", 0.2)
    with server("tcp") as (process, address):
        process.send_signal(signal.SIGSTOP)
        threading.Timer(0.6, process.send_signal, [signal.SIGCONT]).start()
        with contextlib.closing(transport("tcp").connect(address, SECRET)) as client:
            assert client.fetch("9/a", 0, 9) == content("9/a")


def test_a_udp_server_whose_disk_stalls_keeps_its_client_and_takes_a_new_one():
    with (
        server("udp") as (_, address),
        contextlib.closing(transport("udp", patience=3.0)) as first,
        contextlib.closing(transport("udp", patience=3.0)) as second,
        ThreadPoolExecutor(1) as thread,
    ):
        slow = thread.submit(first.connect(address, SECRET).fetch, "slow/3.5/9/a", 0, 9)
        with pytest.raises(TimeoutError):
            slow.result(0.3)
        late = second.connect(address, SECRET)
        assert late.fetch("9/b", 0, 9) == content("9/b")
        assert slow.result() == content("9/a")


@pytest.mark.full
def test_a_link_that_drops_everything_with_the_default_limits():
    """In a network namespace of its own, on a link whose other end has no address."""
    script = f"""
        import sys
        from concurrent.futures import ThreadPoolExecutor
        sys.path[:] = {sys.path!r}
        from peers import SECRET, transport
        with ThreadPoolExecutor(2) as threads:
            tries = [threads.submit(transport(n).connect, "192.0.2.2:7000", SECRET) for n in ("tcp", "udp")]
            print(*(each.exception() for each in tries), sep=chr(10))
    """  # noqa: E501
    link = """ip link add near type veth peer name far && ip address add 192.0.2.1/24 dev near &&
        ip link set near up && ip link set far up &&
        ip neighbour add 192.0.2.2 lladdr 02:00:00:00:00:02 dev near && exec "$@" """
    command = [shutil.which("unshare"), "-rn", "sh", "-c", link, "sh", sys.executable, "-c"]
    lines = subprocess.check_output([*command, textwrap.dedent(script)], text=True).splitlines()
    assert [line.partition(" s. ")[0] for line in lines] == [
        f"192.0.2.2 cannot be reached on {name} port 7000: nothing answered within 5"
        for name in ("TCP", "UDP")
    ]
