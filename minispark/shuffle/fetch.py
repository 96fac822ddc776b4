"""Reads block files, from this host's disk or through the transport."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from ..batch import Batch
from ..ports import BlockClient
from ..rpc import Message
from . import inventory
from .blocks import (
    Block,
    Buffer,
    FileSummary,
    Index,
    Read,
    decode,
    read_bytes,
    read_index,
    read_range,
)
from .fetch_watchdog import FetchWatchdog

Connect = Callable[[str], BlockClient]
_Place = TypeVar("_Place")
_Found = TypeVar("_Found")

# A block server that has died is replaced within this time. If the driver heard of the failure
# sooner, it would take the whole host for unreachable.
_RESTART_SECONDS = 0.5
_MOST_READS_TOGETHER = 64
_MOST_BYTES_TOGETHER = 8 << 20
# A local file of at most this size is read once by a task: opening it again would cost more.
_TINY_FILE_BYTES = 2048


class FetchFailed(BaseException):
    """A stored output cannot be read. It is no `Exception`, so the user's handlers let it pass."""

    def __init__(self, file: StoredFile, reason: str, is_unreachable: bool = False) -> None:
        super().__init__(reason if is_unreachable else f"block file {file.summary.name}: {reason}")
        self.file = file
        self._is_unreachable = is_unreachable

    def report(self) -> Message:
        """Describe the failure for the driver, with the files that the host still has."""
        file = self.file
        return file.identity() | {
            "reason": str(self),
            "is_unreachable": self._is_unreachable,
            "present": None if self._is_unreachable else file.fetcher.inventory(file),
        }


class Fetcher:
    """Gives an executor access to the block files of every host."""

    def __init__(
        self,
        host: int,
        folder: str,
        connect: Connect | None,
        tell_driver: Callable[[Message], None] = lambda message: None,
    ) -> None:
        self._watchdog = FetchWatchdog(tell_driver)
        self._host = host
        self._folder = folder
        self._connect = connect
        self._clients: dict[int, tuple[str, BlockClient]] = {}
        self.addresses: Mapping[int, str] = {}
        self.transport_bytes = 0
        self._tiny: dict[str, bytes] = {}

    def begin_task(self) -> None:
        self.transport_bytes, self._tiny = 0, {}

    def is_remote(self, file: StoredFile) -> bool:
        return file.host != self._host and self._connect is not None

    def read(self, file: StoredFile, offset: int, length: int) -> Buffer:
        if self.is_remote(file):
            return self.read_together([(file, offset, length)])[0]
        name, size = file.summary.name, file.summary.index_offset + file.summary.index_length
        if size > _TINY_FILE_BYTES:
            return read_range(os.path.join(self._folder, name), offset, length)
        if name not in self._tiny:
            self._tiny[name] = read_range(os.path.join(self._folder, name), 0, size)
        return self._tiny[name][offset : offset + length]

    def read_together(self, reads: Sequence[tuple[StoredFile, int, int]]) -> list[Buffer]:
        """Read ranges of other hosts' files, all at the same time if the transport can do that."""
        connected = set(self._clients)
        try:
            return self._try_reading(reads)
        except FetchFailed as failure:
            time.sleep(_RESTART_SECONDS)
            if failure.file.host not in connected:
                raise
        # The connection may only have been stale, or a firewall may have forgotten it.
        return self._try_reading(reads)

    def _try_reading(self, reads: Sequence[tuple[StoredFile, int, int]]) -> list[Buffer]:
        waits, received = [], []
        try:
            for file, offset, length in reads:
                self._watchdog.waiting_for(file.identity)
                client, request = self._client(file.host), (offset, length)
                if begin := getattr(client, "begin", None):
                    waits.append((file, begin(file.summary.name, *request)))
                else:
                    waits.append((file, partial(client.fetch, file.summary.name, *request)))
            for file, wait in waits:
                self._watchdog.waiting_for(file.identity)
                received.append(wait())
        except BaseException as error:
            # The answers to these requests must not be mistaken for those of later reads.
            for other, _, _ in reads:
                self._hang_up(other.host)
            if not isinstance(error, OSError):
                raise
            raise FetchFailed(file, str(error), is_unreachable=True) from None
        finally:
            self._watchdog.waiting_for(None)
        self.transport_bytes += sum(map(len, received))
        return received

    def inventory(self, neighbour: StoredFile) -> dict[str, int] | None:
        """Return the size of each block file on that file's host, or None if it does not say."""
        try:
            if self.is_remote(neighbour):
                return inventory.fetch(self._client(neighbour.host).fetch)
            return inventory.take(self._folder)
        except OSError:
            self._hang_up(neighbour.host)
            return None

    def fetch_indexes(self, files: Sequence[StoredFile]) -> None:
        unindexed = [file for file in files if self.is_remote(file) and not file.has_index]
        for start in range(0, len(unindexed), _MOST_READS_TOGETHER):
            some = unindexed[start : start + _MOST_READS_TOGETHER]
            reads = [(file, file.summary.index_offset, file.summary.index_length) for file in some]
            for file, data in zip(some, self.read_together(reads), strict=True):
                file.take_index(data)

    def _client(self, host: int) -> BlockClient:
        assert self._connect is not None
        address = self.addresses[host]
        if host not in self._clients or self._clients[host][0] != address:
            self._hang_up(host)
            self._clients[host] = address, self._connect(address)
        return self._clients[host][1]

    def _hang_up(self, host: int) -> None:
        if host in self._clients:
            self._clients.pop(host)[1].close()


def load_all(blocks: Sequence[tuple[StoredFile, Block]]) -> Iterator[Batch | list[Any]]:
    """Yield these blocks in order. Those on other hosts are fetched several at a time."""
    remote = deque((file, block) for file, block in blocks if file.fetcher.is_remote(file))
    fetched = deque[Buffer]()
    for file, block in blocks:
        if not file.fetcher.is_remote(file):
            yield file.load(block)
            continue
        if not fetched:
            fetched += file.fetcher.read_together(_next_reads(remote))
        yield file.load(block, fetched.popleft())


def _next_reads(blocks: deque[tuple[StoredFile, Block]]) -> list[tuple[StoredFile, int, int]]:
    reads: list[tuple[StoredFile, int, int]] = []
    size = 0
    while blocks and len(reads) < _MOST_READS_TOGETHER:
        file, block = blocks[0]
        size += block.length
        if reads and size > _MOST_BYTES_TOGETHER:
            break
        reads.append((file, block.offset, block.length))
        blocks.popleft()
    return reads


class StoredFile:
    """The output of one task of an earlier stage. Each block is checked as it is read."""

    def __init__(
        self, fetcher: Fetcher, stage: int, partition: int, host: int, summary: FileSummary
    ) -> None:
        self.fetcher = fetcher
        self.stage = stage
        self.partition = partition
        self.host = host
        self.summary = summary
        self._index: Index | None = None

    def identity(self) -> Message:
        """Return the fields by which the driver knows this output."""
        return {
            "stage": self.stage,
            "partition": self.partition,
            "host": self.host,
            "summary": self.summary,
        }

    @property
    def index(self) -> Index:
        if self._index is None:
            self._index = self._checked(read_index, self.summary)
        return self._index

    @property
    def has_index(self) -> bool:
        return self._index is not None

    def take_index(self, fetched: Buffer) -> None:
        self._index = self._checked(read_index, self.summary, fetched)

    def raw(self, block: Block, fetched: Buffer | None = None) -> Buffer:
        return self._checked(read_bytes, block, fetched)

    def load(self, block: Block, fetched: Buffer | None = None) -> Batch | list[Any]:
        return decode(self.raw(block, fetched), self)

    def load_all(self, blocks: Sequence[Block]) -> Iterator[Batch | list[Any]]:
        return load_all([(self, block) for block in blocks])

    def chunks(self, partition: int) -> Iterator[Batch | list[Any]]:
        assert not self.index.bundles, "a shuffle's files are read by a ShuffleReader"
        return self.load_all([block for block in self.index.blocks if block.partition == partition])

    def _read(self, offset: int, length: int) -> Buffer:
        return self.fetcher.read(self, offset, length)

    def _checked(
        self, take: Callable[[Read, _Place], _Found], place: _Place, fetched: Buffer | None = None
    ) -> _Found:
        """`fetched` holds the block's bytes if they have arrived already."""
        try:
            return take(self._read if fetched is None else lambda *_: fetched, place)
        except OSError as error:  # The block is damaged, out of reach, or on a failing disk.
            raise FetchFailed(self, str(error)) from None
