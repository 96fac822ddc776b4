"""The fork servers that run on Ray's nodes. Their control sockets lead straight to the driver."""

from __future__ import annotations

import contextlib
import os
import socket
from functools import partial

from ...cluster import scratch
from ...cluster.file_cache import FileCache
from ...cluster.forkserver import ForkServer
from ...rpc import Message
from . import listener

_FAREWELL_SECONDS = 10.0


class HostServer(ForkServer):
    """Owns one node's folder and block server."""

    def start(self) -> None:
        config = self._config
        root = config["scratch"] = scratch.create(config["local_dir"])
        super().start()
        probe = config["probe"]
        sees_store = probe is None or os.path.exists(probe)
        self._channel.send({"kind": "ready", "root": root, "sees_store": sees_store})

    def serve(self) -> None:
        super().serve()
        # The actor has died. The files stay until the driver has dropped this node's executors,
        # which would otherwise use up the attempts of tasks by failing to write.
        self._channel.send({"kind": "lost", "cause": "its Ray actor died"})
        self._control.settimeout(_FAREWELL_SECONDS)
        with contextlib.suppress(OSError):
            while self._control.recv(1 << 16):
                pass

    def handle(self, message: Message) -> None:
        if message["kind"] == "count":
            files = []
            with contextlib.suppress(OSError):
                files = os.listdir(self.folder(0))
            self._channel.send(message | {"kind": "counted", "files": len(files)})
        elif message["kind"] == "ping":
            self._channel.send({"kind": "pong"})
        else:
            super().handle(message)


class ExecutorServer(ForkServer):
    """Keeps one executor running, in the folder of its node's host server."""

    _last_ended = ""

    def start(self) -> None:
        self._start_executor(self._config["host"])

    def folder(self, host: int) -> str:
        return scratch.host_folder(self._config["root"], 0)

    def link(self, executor: int, host: int) -> socket.socket:
        who = {"actor": self._config["actor"], "executor": executor}
        return self._dial({"kind": "link", "last_ended": self._last_ended} | who)

    def report_end(self, executor: int, cause: str) -> None:
        """Send the cause with the next link, which could overtake a separate message."""
        self._last_ended = cause

    def site(self) -> FileCache:
        folder = os.path.join(self._config["root"], "driver")
        return FileCache(folder, partial(self._dial, {"kind": "files"}), self._config["env"])

    def _dial(self, hello: Message) -> socket.socket:
        return listener.dial(self._config["driver"], self._config["secret"], hello)


def main(server: str, control: int) -> None:
    os.set_inheritable(control, False)
    with contextlib.suppress(EOFError, ConnectionError):
        kind = {"host": HostServer, "executor": ExecutorServer}[server]
        kind(socket.socket(fileno=control)).run()
    os._exit(0)
