"""Reads block files, from this host's disk or through the transport."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ..batch import Batch
from ..ports import BlockClient, TransportError
from .blocks import (
    Block,
    Buffer,
    FileSummary,
    Index,
    decode,
    read_bytes,
    read_index,
    read_range,
)

Connect = Callable[[str], BlockClient]

# A block server that has died is replaced within this time. Reporting sooner would use up a
# block's attempts on the old address.
_RESTART_SECONDS = 0.5


class FetchFailed(BaseException):
    """A stored output is lost. Not an `Exception`, so that the user's handlers let it pass."""

    def __init__(self, file: StoredFile, reason: str) -> None:
        super().__init__(f"block file {file.summary.name} on host {file.host}: {reason}")
        self.file = file


class Fetcher:
    """An executor's way to every host's files."""

    def __init__(self, host: int, folder: str, connect: Connect | None) -> None:
        self._host = host
        self._folder = folder
        self._connect = connect
        self._clients: dict[int, tuple[str, BlockClient]] = {}
        self.addresses: Mapping[int, str] = {}
        self.transport_bytes = 0

    def read(self, host: int, name: str, offset: int, length: int) -> Buffer:
        if host == self._host or self._connect is None:
            return read_range(os.path.join(self._folder, name), offset, length)
        try:
            data = self._client(host, self._connect).fetch(name, offset, length)
        except TransportError:
            self._hang_up(host)
            time.sleep(_RESTART_SECONDS)
            raise
        self.transport_bytes += len(data)
        return data

    def _client(self, host: int, connect: Connect) -> BlockClient:
        address = self.addresses[host]
        if host not in self._clients or self._clients[host][0] != address:
            self._hang_up(host)
            self._clients[host] = address, connect(address)
        return self._clients[host][1]

    def _hang_up(self, host: int) -> None:
        if host in self._clients:
            self._clients.pop(host)[1].close()


class StoredFile:
    """The output of one task of an earlier stage. Blocks are fetched one at a time, and checked."""

    def __init__(
        self, fetcher: Fetcher, stage: int, partition: int, host: int, summary: FileSummary
    ) -> None:
        self._fetcher = fetcher
        self.stage = stage
        self.partition = partition
        self.host = host
        self.summary = summary
        self._index: Index | None = None

    @property
    def index(self) -> Index:
        if self._index is None:
            with self._reporting_loss():
                self._index = read_index(self._read, self.summary)
        return self._index

    def raw(self, block: Block) -> Buffer:
        with self._reporting_loss():
            return read_bytes(self._read, block)

    def load(self, block: Block) -> Batch | list[Any]:
        return decode(self.raw(block), self)

    def chunks(self, partition: int) -> Iterator[Batch | list[Any]]:
        return (self.load(block) for block in self.index.blocks if block.partition == partition)

    def _read(self, offset: int, length: int) -> Buffer:
        return self._fetcher.read(self.host, self.summary.name, offset, length)

    @contextmanager
    def _reporting_loss(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:  # Damaged, out of reach, or on a disk that fails.
            raise FetchFailed(self, str(error)) from None
