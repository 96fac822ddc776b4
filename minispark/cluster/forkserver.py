"""The fork server, which is the parent of a context's executors and block servers.

The server imports the Python lane once and forks from that clean state, so the driver is never
forked and its `__main__` is never imported. As the parent, it sees its children end or freeze, and
needs no heartbeat that a busy function could starve. It outlives the driver just long enough to
clean up.

On macOS the system's libraries may abort in a process that was forked, so outside Linux each child
starts a new Python.
"""

from __future__ import annotations

import contextlib
import errno
import gc
import itertools
import os
import select
import shutil
import signal
import socket
import sys
import time
import traceback
from dataclasses import dataclass

from ..executor.main import Site
from ..rpc import Channel, Message, encode
from ..util import process
from ..util.fs import lock_folder
from . import children, scratch

_FROZEN_SECONDS = 3.0
_POLL_SECONDS = 0.25
_ROOM_SECONDS = 0.01
_FOR_CHILDREN = "transport", "interface", "secret", "memory", "watches"


@dataclass
class _Child:
    host: int
    executor: int | None
    """The executor's id, or None for a block server."""
    stopped_at: float | None = None
    cause: str | None = None


class ForkServer:
    """Serves a local master. The servers on Ray's nodes override the public methods."""

    def __init__(self, control: socket.socket) -> None:
        self._parent = os.getppid()
        self._control = control
        self._channel = Channel(control)
        self._config = self._channel.receive()
        self._children: dict[int, _Child] = {}
        self._executor_ids = itertools.count()
        self._guarded: list[str] = []
        self._in_transit: dict[int, socket.socket] = {}
        """The sockets that the driver has not confirmed. macOS may shut one that nobody holds."""
        self._wake, self._waker = socket.socketpair()

    def run(self) -> None:
        try:
            self._watch_signals()
            gc.freeze()
            self.start()
            self.serve()
        except (EOFError, ConnectionError):
            pass  # The driver has gone.
        except Exception as error:
            with contextlib.suppress(OSError):
                self._channel.send({"kind": "lost", "cause": f"{type(error).__name__}: {error}"})
        finally:
            for pid in self._children:
                _kill(pid)
            for pid in self._children:
                os.waitpid(pid, 0)
            for folder in filter(None, (self._config["scratch"], *self._guarded)):
                shutil.rmtree(folder, ignore_errors=True)

    def start(self) -> None:
        root = self._config["scratch"]
        with contextlib.suppress(OSError):  # Not every file system has locks.
            lock_folder(root)
        hosts = range(self._config["hosts"])
        for host in hosts:
            os.mkdir(self.folder(host))
            if self._config["transport"]:
                self._start_block_server(host)
        for _, host in itertools.product(range(self._config["cores"]), hosts):
            self._start_executor(host)
        scratch.remove_orphans(root)

    def folder(self, host: int) -> str:
        return scratch.host_folder(self._config["scratch"], host)

    def link(self, executor: int, host: int) -> socket.socket:
        """Send the driver one end of a connection to a new executor, and return the other end."""
        drivers_end, executors_end = socket.socketpair()
        self._in_transit[executor] = drivers_end
        message = encode({"kind": "started", "executor": executor, "host": host})
        while True:
            try:
                socket.send_fds(self._control, [message], [drivers_end.fileno()])
                break
            except OSError as error:
                # Where Linux would wait for room in the socket, macOS refuses the descriptor.
                if error.errno not in (errno.EMSGSIZE, errno.ENOBUFS):
                    raise
                time.sleep(_ROOM_SECONDS)
        return executors_end

    def report_end(self, executor: int, cause: str) -> None:
        self._channel.send({"kind": "ended", "executor": executor, "cause": cause})

    def site(self) -> Site | None:
        """Return the new executor's access to the driver's files. Local executors need none."""
        return None

    def _watch_signals(self) -> None:
        self._waker.setblocking(False)
        signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())

    def serve(self) -> None:
        # A child that the driver forked may keep the control socket open after the driver's death.
        poller = select.poll()
        poller.register(self._control, select.POLLIN)
        poller.register(self._wake, select.POLLIN)
        while os.getppid() == self._parent:
            timeout = 0 if self._channel.has_more else _POLL_SECONDS * 1000
            readable = dict(poller.poll(timeout))
            if self._wake.fileno() in readable:
                self._wake.recv(4096)
            if self._channel.has_more or self._control.fileno() in readable:
                message = self._channel.receive()
                if message["kind"] == "stop":
                    return
                self.handle(message)
            self._check_children()

    def handle(self, message: Message) -> None:
        if message["kind"] == "kill":
            for pid, child in self._children.items():
                if child.executor == message["executor"]:
                    _kill(pid)
        elif message["kind"] == "received":
            self._in_transit.pop(message["executor"]).close()
        elif message["kind"] == "guard":
            self._guarded = message["folders"]
        else:
            for host, name in message["files"]:
                with contextlib.suppress(OSError):
                    os.unlink(os.path.join(self.folder(host), name))

    def _check_children(self) -> None:
        while self._children:
            pid, status = os.waitpid(-1, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
            if not pid:
                break
            if os.WIFSTOPPED(status):
                self._children[pid].stopped_at = time.monotonic()
            elif os.WIFCONTINUED(status):
                self._children[pid].stopped_at = None
            else:
                self._replace(pid, status)
        for pid, child in self._children.items():
            if child.stopped_at and time.monotonic() - child.stopped_at > _FROZEN_SECONDS:
                child.cause = f"stayed frozen for {_FROZEN_SECONDS:g} s"
                _kill(pid)

    def _replace(self, pid: int, status: int) -> None:
        child = self._children.pop(pid)
        with contextlib.suppress(OSError):  # End the processes that its tasks started.
            os.killpg(pid, signal.SIGKILL)
        if child.executor is None:
            self._start_block_server(child.host)
        else:
            self.report_end(child.executor, child.cause or _describe(status))
            self._start_executor(child.host)

    def _start_executor(self, host: int) -> None:
        executor = next(self._executor_ids)
        with self.link(executor, host) as link:
            self._fork(_Child(host, executor), link)

    def _start_block_server(self, host: int) -> None:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                self._fork(_Child(host, None), theirs)
            report = Channel(ours).receive()
        if "error" in report:
            raise OSError(f"the transport could not start: {report['error']}")
        self._channel.send({"kind": "serving", "host": host, "address": report["address"]})

    def _fork(self, child: _Child, link: socket.socket) -> None:
        kind = "block server" if child.executor is None else "executor"
        role = {name: self._config.get(name) for name in _FOR_CHILDREN}
        role |= {"kind": kind, "host": child.host, "folder": self.folder(child.host)}
        role |= {"parent": os.getpid()}
        pid = os.fork()
        if pid:
            self._children[pid] = child
            return
        try:
            os.setpgid(0, 0)
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGCHLD, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            for inherited in (self._control, self._wake, self._waker, *self._in_transit.values()):
                inherited.close()
            site = None if child.executor is None else self.site()
            if not process.IS_LINUX and site is None:
                children.run_afresh(role, link)
            children.run(role, link, site)
        except BaseException:
            traceback.print_exc(file=sys.__stderr__)
            time.sleep(_POLL_SECONDS)  # Avoid a busy loop of children that cannot start.
            os._exit(1)
        os._exit(0)


def _kill(pid: int) -> None:
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(OSError):
            kill(pid, signal.SIGKILL)


def _describe(status: int) -> str:
    code = os.waitstatus_to_exitcode(status)
    if code >= 0:
        return f"exited with status {code}, as os._exit makes it do"
    name = signal.Signals(-code).name if -code in list(signal.Signals) else f"signal {-code}"
    hints = {
        "SIGKILL": " (often by the kernel, when memory runs out; try a lower executor_memory)",
        "SIGSEGV": " (a segmentation fault in native code)",
    }
    return f"was killed by {name}{hints.get(name, '')}"


def main(control: int) -> None:
    os.set_inheritable(control, False)
    with contextlib.suppress(EOFError):
        ForkServer(socket.socket(fileno=control)).run()
    os._exit(0)  # The driver is waiting, and nothing here needs finalising.
