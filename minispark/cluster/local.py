"""The driver's end of the `local` and `local-cluster` masters."""

from __future__ import annotations

import contextlib
import os
import shutil
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Sequence

from ..ports import ClusterEvent, ClusterLost, ExecutorEnded, ExecutorStarted, HostServing
from ..rpc import Decoder, Message, encode
from ..settings import Settings

# We avoid `-m`, which puts the user's folder first on the path. A select.py or queue.py there would
# shadow the modules that the server imports.
_BOOT = (
    "import sys; sys.path += sys.argv[2:]; "
    "from minispark.cluster.forkserver import main; main(int(sys.argv[1]))"
)
_DEFAULT_ENV = {
    # One executor for each core leaves none for the libraries' own threads.
    "OMP_NUM_THREADS": "1",
    # Arrow's own allocator keeps freed memory for longer than a budget allows.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}


def executor_env(settings: Settings) -> dict[str, str]:
    # glibc would otherwise map and fault in each batch's temporary arrays afresh.
    kept = max(48 << 20, min(settings.executor_memory // 4, 384 << 20))
    malloc = {"MALLOC_MMAP_THRESHOLD_": str(kept // 3), "MALLOC_TRIM_THRESHOLD_": str(kept)}
    env = {**_DEFAULT_ENV, **malloc, **os.environ, **settings.executor_env}
    if not env.get("PYTHONHASHSEED", "").isdecimal():
        env["PYTHONHASHSEED"] = "0"
    if ports := settings.block_ports:  # Block servers get the executors' environment.
        env["MINISPARK_BLOCK_PORTS"] = f"{ports[0]}-{ports[-1]}"
    return env


def server_command(boot: str, control: int, optimize: int) -> list[str]:
    """Pass on the driver's `optimize` level, because functions travel as bytecode."""
    home = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    paths = [home, *(path for path in sys.path if path)]
    return [sys.executable, "-P", *["-O"] * optimize, "-c", boot, str(control), *paths]


class LocalBackend:
    """Talks to a fork server, which owns the executors, the block servers and `scratch`."""

    def __init__(self, settings: Settings, scratch: str) -> None:
        self._scratch = scratch
        self._control, theirs = socket.socketpair()
        self._control.setblocking(True)  # The script may have called `socket.setdefaulttimeout`.
        self._decoder = Decoder()
        self._descriptors: deque[int] = deque()
        self.env = executor_env(settings)
        with theirs:
            self._server = subprocess.Popen(
                server_command(_BOOT, theirs.fileno(), sys.flags.optimize),
                stdin=subprocess.DEVNULL,
                stdout=2,
                pass_fds=[theirs.fileno()],
                env=self.env,
                start_new_session=True,  # Only the driver should receive Ctrl-C.
            )
        self._send(
            {
                "scratch": scratch,
                "hosts": settings.master.hosts,
                "cores": settings.master.cores_per_host,
                "memory": settings.executor_memory,
                "transport": settings.transport if settings.master.is_cluster else None,
                "interface": "127.0.0.1",
                "watches": settings.reuse is not None,
                "secret": os.urandom(32),
            }
        )

    def fileno(self) -> int:
        return self._control.fileno()

    def events(self) -> list[ClusterEvent]:
        try:
            data, descriptors, _, _ = socket.recv_fds(self._control, 1 << 16, 64)
        except ConnectionError:
            data = b""
        if not data:
            return [ClusterLost("the process that starts executors has ended; start a new context")]
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        self._descriptors += descriptors
        return [self._event(message) for message in self._decoder.feed(data)]

    def _event(self, message: Message) -> ClusterEvent:
        match message.pop("kind"):
            case "started":
                channel = socket.socket(fileno=self._descriptors.popleft())
                self._send({"kind": "received", "executor": message["executor"]})
                return ExecutorStarted(channel=channel, **message)
            case "ended":
                return ExecutorEnded(**message)
            case "serving":
                return HostServing(**message)
            case _:
                return ClusterLost(**message)

    def kill(self, executor: int) -> None:
        self._send({"kind": "kill", "executor": executor})

    def discard(self, files: Sequence[tuple[int, str]]) -> None:
        self._send({"kind": "discard", "files": files})

    def guard(self, folders: Sequence[str]) -> None:
        self._send({"kind": "guard", "folders": folders})

    def stop(self) -> None:
        self._send({"kind": "stop"})
        self._control.close()
        try:
            self._server.wait(timeout=30)
        except subprocess.TimeoutExpired:
            self._server.kill()
            self._server.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _send(self, message: Message) -> None:
        with contextlib.suppress(ConnectionError):  # `events` reports the loss.
            self._control.sendall(encode(message))
