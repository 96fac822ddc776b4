"""`minispark transport check`. The verbs tests run it on a card."""

import contextlib
import re
import shlex
import signal
import socket
import subprocess
import sys

import pytest
from click.testing import CliRunner
from peers import free_ports

from minispark.cli import main


def check(*arguments):
    return CliRunner().invoke(main, ["transport", "check", *arguments])


def test_alone_it_says_what_would_be_used_and_what_is_missing(monkeypatch):
    monkeypatch.setenv("MINISPARK_BLOCK_PORTS", "7000-7016")
    monkeypatch.setitem(sys.modules, "pyverbs.device", None)
    result = check()
    assert result.exit_code == 0
    tcp, udp, rdma = re.split(r"^(?:tcp|udp|rdma)\n", result.output, flags=re.M)[1:]
    assert "7000 to 7016" in tcp
    assert "4,096 bytes, from 127.0.0.1" in udp
    assert re.search(r"socket buffer +[\d,]+ KiB", udp)
    assert re.search("missing +pyverbs cannot be imported.*apt install", rdma)
    assert re.search(r"locked memory +(unlimited|[\d,]+ KiB)", rdma)


@contextlib.contextmanager
def serving():
    command = [sys.executable, "-m", "minispark", "transport", "check", "--serve", "127.0.0.1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield shlex.split(next(line for line in process.stdout if line.startswith("minispark")))
        finally:
            process.send_signal(signal.SIGTERM)


def test_the_command_that_a_server_prints_measures_each_transport():
    with serving() as command:
        result = check(*command[3:], "--seconds=0")
    assert result.exit_code == 0, result.output
    served = command.count("--peer")
    assert served >= 2
    rates = re.findall(r"[18] MiB blocks +([\d,.]+) MB/s", result.output)
    assert len(rates) == 2 * served == 2 * result.output.count("round trip")
    assert result.output.count("packets resent") == served - 1


def test_a_transport_that_fails_is_named_and_the_others_are_still_measured():
    [port] = free_ports(1)
    with serving() as command, socket.socket() as closed:
        closed.bind(("127.0.0.1", port))
        result = check(*command[3:], f"--peer=tcp=127.0.0.1:{port}", "--seconds=0")
    assert result.exit_code == 1
    assert re.search(f"failed +127.0.0.1 cannot be reached on TCP port {port}", result.output)
    assert "8 MiB blocks" in result.output


@pytest.mark.parametrize(
    "arguments", ["--peer=tcp=127.0.0.1:1", "--secret=s", "--secret=s --peer=dove=x", "--peer=tcp"]
)
def test_wrong_usage(arguments):
    assert check(*arguments.split()).exit_code == 2
