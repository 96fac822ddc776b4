"""udp on a system that lacks Linux's extras, against a server that has them, and the reverse."""

import contextlib
import ctypes
import errno
import socket
import sys
import threading
from types import SimpleNamespace

import pytest
from peers import SECRET, content, read, server, transport

from minispark.transport.udp import mmsg, socket_wire

LINUX_ONLY = {(socket.IPPROTO_UDP, mmsg.UDP_SEGMENT), (socket.IPPROTO_UDP, mmsg.UDP_GRO)}
LINUX_ONLY |= {(socket.IPPROTO_IP, 10), (socket.IPPROTO_IP, 14)}


class StrictSocket(socket.socket):
    """Like macOS's, it refuses Linux's options, and a buffer above the limit."""

    def setsockopt(self, level, option, value):
        if (level, option) in LINUX_ONLY:
            raise OSError(errno.ENOPROTOOPT, "Protocol not available")
        if level == socket.SOL_SOCKET and value > 1 << 20:
            raise OSError(errno.ENOBUFS, "No buffer space available")
        super().setsockopt(level, option, value)

    def getsockopt(self, level, option):
        if (level, option) in LINUX_ONLY:
            raise OSError(errno.ENOPROTOOPT, "Protocol not available")
        return super().getsockopt(level, option)


def no_such_function():
    return ctypes.CDLL(None).no_sendmmsg


def refused_calls():
    return SimpleNamespace(sendmmsg=lambda *_: -1, recvmmsg=lambda *_: -1)


SYSTEMS = {
    "macOS": ("darwin", no_such_function),
    "a C library without the calls": ("linux", no_such_function),
    "a sandbox that refuses the calls": ("linux", refused_calls),
    "a kernel without offloads": ("linux", mmsg._libc),
}


@pytest.fixture(scope="module")
def full_server():
    with server("udp") as (_, address):
        yield address


@pytest.mark.parametrize("system", SYSTEMS)
def test_blocks_move_both_ways(system, full_server, monkeypatch):
    platform, libc = SYSTEMS[system]
    with contextlib.closing(transport("udp")) as full, contextlib.closing(transport("udp")) as bare:
        full.connect(full_server, SECRET)  # Its wire opens while the extras are still there.
        with monkeypatch.context() as patch:
            patch.setattr(socket, "socket", StrictSocket)
            patch.setattr(mmsg, "_libc", libc)
            for module in (mmsg, socket_wire):
                patch.setattr(module, "sys", SimpleNamespace(**vars(sys) | {"platform": platform}))
            listener = bare.listen("127.0.0.1", SECRET)
            threading.Thread(target=listener.serve_forever, args=(read,), daemon=True).start()
            wire = listener.wire
            assert (wire.is_batched, wire.offloads) == ("kernel" in system, False)
            for address in (full_server, listener.address):
                client = bare.connect(address, SECRET)
                assert client.mtu == 1472
                assert client.fetch("3000000/a", 0, 3_000_000) == content("3000000/a")
        client = full.connect(listener.address, SECRET)
        assert client.fetch("3000000/a", 1, 3_000_000) == content("3000000/a")[1:]
