"""Block servers keep to the ports that the environment allows."""

import contextlib
import socket

import pytest
from peers import SECRET, content, free_ports, server, transport

import minispark
from minispark.errors import SettingError

KINDS = {"tcp": socket.SOCK_STREAM, "udp": socket.SOCK_DGRAM}


@pytest.fixture
def allow(monkeypatch):
    def allow(count):
        ports = free_ports(count)
        monkeypatch.setenv("MINISPARK_BLOCK_PORTS", f"{ports[0]}-{ports[-1]}")
        return ports

    return allow


@pytest.mark.parametrize("name", KINDS)
def test_servers_take_the_lowest_free_ports_and_then_say_that_none_is_left(name, allow):
    ports = allow(3)
    with socket.socket(type=KINDS[name]) as stranger:
        stranger.bind(("127.0.0.1", ports[0]))
        with server(name) as (_, first), server(name) as (_, second):
            assert [first, second] == [f"127.0.0.1:{port}" for port in ports[1:]]
            with contextlib.closing(transport(name).connect(second, SECRET)) as client:
                assert client.fetch("9/a", 0, 9) == content("9/a")
            full = f"no {name.upper()} port from {ports[0]} to {ports[2]} is free on 127.0.0.1"
            with pytest.raises(OSError, match=full):
                transport(name).listen("127.0.0.1", SECRET)


@pytest.mark.parametrize("text", ["9-8", "0-9", "1-65536", "http", "1-2-3", "-5"])
def test_a_bad_range(text, monkeypatch):
    monkeypatch.setenv("MINISPARK_BLOCK_PORTS", text)
    with pytest.raises(SettingError, match=f"PORTS='{text}' is not a range"):
        transport("tcp").listen("127.0.0.1", SECRET)


@pytest.mark.parametrize("name", KINDS)
def test_a_client_goes_on_with_a_server_that_restarts_on_the_same_port(name, allow):
    allow(1)
    with server(name) as (_, address):
        client = transport(name).connect(address, SECRET)
        assert client.fetch("9/a", 0, 9) == content("9/a")
    with server(name) as (_, again), contextlib.closing(client):
        assert again == address
        assert client.fetch("90000/a", 0, 90_000) == content("90000/a")


@pytest.mark.parametrize("name", KINDS)
def test_a_job_on_two_hosts_holds_two_ports(name, allow):
    ports = allow(2)
    with minispark.Context("local-cluster[2,1,512]", transport=name) as sc:
        assert sc.range(1000, numSlices=4).map(lambda n: n % 7).distinct().count() == 7
        for port in ports:
            with socket.socket(type=KINDS[name]) as late, pytest.raises(OSError, match="in use"):
                late.bind(("127.0.0.1", port))
