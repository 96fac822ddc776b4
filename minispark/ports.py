"""The protocols that plug into the core: inputs, transports and cluster backends."""

from __future__ import annotations

import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol, runtime_checkable

from .batch import Chunk
from .errors import SettingError


class ReadReport(Protocol):
    """The means by which a split reports to its task while it reads."""

    def add_input_bytes(self, count: int) -> None: ...

    def warn(self, message: str) -> None:
        """Show a `DataWarning` in the driver, once for each distinct message."""


class Split(Protocol):
    """One partition of an input. It is pickled into its task."""

    @property
    def size(self) -> int:
        """The rough number of bytes that the split yields, for planning."""

    def read(self, report: ReadReport) -> Iterator[Chunk]:
        """Yield the rows.

        For reuse, they must follow from the pickle, unless this is a `FileSplit`.
        """


class Source(Protocol):
    """An input. Its `str()` names it in plans."""

    def splits(self) -> Sequence[Split]:
        """List the input as it is now. The driver asks once, when it first needs to know."""


class TransportError(OSError):
    """A peer cannot be reached, or did not deliver what was asked for."""


class BlockClient(Protocol):
    """The fetching end of a transport.

    A client may also have `begin`, which takes the arguments of `fetch` and returns a function that
    waits for the bytes. Several fetches are then begun, and waited for in the same order.
    """

    def fetch(self, name: str, offset: int, length: int) -> bytes | bytearray | memoryview:
        """Return those bytes of the peer's file; fewer if the file is shorter or gone.

        Raises TransportError if the peer fails or stays silent.
        """

    def close(self) -> None: ...


class BlockListener(Protocol):
    """The serving end of a transport."""

    @property
    def address(self) -> str: ...

    def serve_forever(self, read: Callable[[str, int, int], bytes]) -> None:
        """Answer authenticated peers with `read(name, offset, length)`."""


class Transport(Protocol):
    """Moves shuffle and cache blocks between hosts. Both ends must prove they know `secret`.

    The driver makes one too, only as a check: a transport that cannot work raises SettingError.
    """

    def listen(self, interface: str, secret: bytes) -> BlockListener: ...

    def connect(self, address: str, secret: bytes) -> BlockClient:
        """Raises TransportError if the peer cannot be reached or does not know the secret."""


@dataclass(frozen=True)
class ExecutorStarted:
    """`channel` leads to that executor alone, and is already authenticated."""

    executor: int
    host: int
    channel: socket.socket


@dataclass(frozen=True)
class ExecutorEnded:
    executor: int
    cause: str


@dataclass(frozen=True)
class HostServing:
    """A host's block server is up, for the first time or in place of one that has died."""

    host: int
    address: str
    name: str = ""
    """What the user knows the host by, if not by its number."""


@dataclass(frozen=True)
class ClusterLost:
    cause: str


@dataclass(frozen=True)
class ExecutorRecalled:
    """The executor is to be released once its task ends; or at once, if that is urgent."""

    executor: int
    is_urgent: bool


@dataclass(frozen=True)
class HostLost:
    """The host's files are gone for good. Its executors have been reported as ended."""

    host: int


@dataclass(frozen=True)
class Resized:
    """The cluster can give at most this many executors, so wider barrier stages must fail."""

    slots: int


@dataclass(frozen=True)
class HostsAvailable:
    """Executors could run on this many hosts, so a retry may wait for one on another host."""

    count: int


@dataclass(frozen=True)
class NoExecutors:
    """No executor can be had now, so jobs must not wait for one. Later jobs may get one."""

    cause: str


ElasticEvent = ExecutorRecalled | HostLost | Resized | HostsAvailable | NoExecutors
ClusterEvent = ExecutorStarted | ExecutorEnded | HostServing | ClusterLost | ElasticEvent


@dataclass(frozen=True)
class Load:
    tasks: int
    """The number of tasks that are running or could start."""
    gang: int
    """The number of tasks that must run at the same time."""
    busy: Mapping[int, float]
    """The `time.monotonic` at which each busy executor began its task."""
    unwanted_hosts: frozenset[int] = frozenset()
    """The hosts on which a new executor would get no task now."""


class Backend(Protocol):
    """Keeps executors running, replacing those that end, and reports both."""

    @property
    def env(self) -> Mapping[str, str]:
        """The executors' environment."""

    def fileno(self) -> int:
        """Return a descriptor that is readable when `events` has something to report."""

    def events(self) -> list[ClusterEvent]: ...

    def kill(self, executor: int) -> None: ...

    def discard(self, files: Sequence[tuple[int, str]]) -> None:
        """Delete these (host, name) block files."""

    def guard(self, folders: Sequence[str]) -> None:
        """Name the unfinished output folders, to be deleted if the driver dies."""

    def stop(self) -> None:
        """End every process and delete every block file."""


@runtime_checkable
class ElasticBackend(Backend, Protocol):
    """A backend that starts with no executor, and follows the load."""

    @property
    def locality_wait(self) -> float:
        """Seconds for which a task waits for the host that holds its input."""

    def report(self, load: Load) -> None: ...

    def release(self, executor: int) -> None:
        """Answer `ExecutorRecalled`: the driver has stopped using this executor."""


_BUILT_IN_TRANSPORTS = {
    "tcp": "minispark.transport.tcp:TcpTransport",
    "udp": "minispark.transport.udp.transport:UdpTransport",
    "rdma": "minispark.transport.rdma.transport:RdmaTransport",
}


def transport_location(name: str) -> str:
    """Return the `module:factory` of a built-in transport, or of a plug-in's entry point."""
    if name in _BUILT_IN_TRANSPORTS:
        return _BUILT_IN_TRANSPORTS[name]
    # This scans every installed package, so it must stay out of the start-up.
    from importlib.metadata import entry_points

    plug_ins = {point.name: point.value for point in entry_points(group="minispark.transports")}
    if name not in plug_ins:
        known = ", ".join(sorted({*_BUILT_IN_TRANSPORTS, *plug_ins}))
        raise SettingError(f"transport={name!r} is not installed; the installed ones are: {known}")
    return plug_ins[name]


def load(location: str) -> Any:
    """Import the object at `module:name`. The core reaches its plug-ins only in this way."""
    module, _, name = location.partition(":")
    return getattr(import_module(module), name)
