"""The block file: what one attempt at a task stores.

    block, block, ..., index

A block is a pickle of some rows, followed by the buffers of any columns in it, each aligned so
that NumPy and Arrow can use it in place. The index is msgpack. It gives each block's partition,
place and checksum, and the driver keeps the index's own place and checksum. The reuse store keeps
such files too, so a change here needs a new version of its format.

A shuffle's file may also have bundles (see `bundles.py`), which its index lists apart from the
blocks. The reuse store keeps no such file.
"""

from __future__ import annotations

import os
import pickle
import struct
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import IO, Any, NamedTuple, Protocol

import msgpack
import xxhash

from ..batch import Batch
from ..errors import MinisparkError
from ..serialization import dumps_rows
from ..util import stored_pickles

Buffer = bytes | bytearray | memoryview
Read = Callable[[int, int], Buffer]

MAX_BLOCK_BYTES = (2 << 30) - (1 << 20)
_ALIGNMENT = 16
_LONG_READ_BYTES = 128 << 10


class Block(NamedTuple):
    partition: int
    rows: int
    offset: int
    length: int
    checksum: int


class Bundle(NamedTuple):
    """A block with rows for some of the partitions from `block.partition` to `last`."""

    block: Block
    last: int
    pieces: int


class FileSummary(NamedTuple):
    """The facts that a reader needs to open a block file. The checksum covers the whole content."""

    name: str
    index_offset: int
    index_length: int
    checksum: int


class Index(NamedTuple):
    blocks: list[Block]
    notes: bytes
    """Bytes that the writer leaves for its readers, such as a sort's sample of keys."""
    bundles: Sequence[Bundle] = ()


class DamagedBlock(OSError):
    """The bytes are not the ones that were written."""


class Pairs(NamedTuple):
    """Keys and values in two lists, which pickle much faster than a tuple for each row."""

    keys: list[Any]
    values: list[Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return stored_pickles.tagged("pairs", *self)


class BlockFile(Protocol):
    def raw(self, block: Block) -> Buffer: ...

    def load(self, block: Block) -> Batch | list[Any]: ...


# A group that is larger than memory pickles as a list of blocks, and needs to know their file.
being_written: ContextVar[BlockWriter | None] = ContextVar("being_written", default=None)
being_read: ContextVar[BlockFile | None] = ContextVar("being_read", default=None)


class BlockWriter:
    """Appends blocks to an unbuffered file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.blocks: list[Block] = []
        self.bundles: list[Bundle] = []
        self.size = 0

    def write(self, partition: int, content: Batch | Pairs | list[Any]) -> Block:
        rows = len(content.keys if isinstance(content, Pairs) else content)
        block = self._write(partition, rows, content)
        self.blocks.append(block)
        return block

    def write_bundle(
        self, partitions: list[int], counts: list[int], rows: Batch | list[bytes]
    ) -> None:
        block = self._write(partitions[0], sum(counts), [partitions, counts, rows])
        self.bundles.append(Bundle(block, partitions[-1], len(partitions)))

    def _write(self, partition: int, rows: int, content: Batch | Pairs | list[Any]) -> Block:
        token = being_written.set(self)
        try:
            parts = _encode(content)
        finally:
            being_written.reset(token)
        digest = xxhash.xxh3_64()
        for part in parts:
            digest.update(part)
        length = sum(map(len, parts))
        if length > MAX_BLOCK_BYTES:
            raise MinisparkError(
                f"a row takes about {length >> 20} MiB when pickled, and at most "
                f"{MAX_BLOCK_BYTES >> 20} MiB can be shuffled or cached; split it into smaller rows"
            )
        block = Block(partition, rows, self.size, length, digest.intdigest())
        self._append(parts if length > 1 << 16 else [b"".join(parts)])
        return block

    def attach(self, block: Block, data: Buffer) -> Block:
        """Copy another file's block into this one, outside the index.

        A row must hold its position.
        """
        block = block._replace(offset=self.size)
        self._append([data])
        return block

    def finish(self, name: str, notes: bytes = b"") -> FileSummary:
        index, offset = msgpack.packb((self.blocks, notes, *self.bundles)), self.size
        self._append([index])
        return FileSummary(name, offset, len(index), xxhash.xxh3_64_intdigest(index))

    def _append(self, parts: list[Buffer]) -> None:
        for part in parts:
            rest = memoryview(part)
            while rest:
                rest = rest[self._file.write(rest) :]
            self.size += len(part)


def read_index(read: Read, summary: FileSummary) -> Index:
    data = _checked(read, summary.index_offset, summary.index_length, summary.checksum)
    blocks, notes, *rest = msgpack.unpackb(data)
    bundles = [Bundle(Block._make(block), last, pieces) for block, last, pieces in rest]
    return Index(list(map(Block._make, blocks)), notes, bundles)


def read_bytes(read: Read, block: Block) -> Buffer:
    return _checked(read, block.offset, block.length, block.checksum)


def decode(data: Buffer, file: BlockFile | None = None) -> Batch | list[Any]:
    view = memoryview(data)
    (count,) = struct.unpack_from("<Q", view)
    offset, parts = 8 * (count + 1), []
    for length in struct.unpack_from(f"<{count}Q", view, 8):
        offset += -offset % _ALIGNMENT
        parts.append(view[offset : offset + length])
        offset += length
    token = being_read.set(file)
    try:
        content: Batch | Pairs | list[Any] = stored_pickles.loads(parts[0], parts[1:])
    finally:
        being_read.reset(token)
    return list(zip(*content, strict=True)) if isinstance(content, Pairs) else content


def read_range(path: str, offset: int, length: int) -> bytes:
    """Read a byte range. The result is shorter if the file is, and empty if the file is gone."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return b""
    try:
        if length >= _LONG_READ_BYTES and hasattr(os, "posix_fadvise"):
            # Later tasks read on from here with their own descriptors, so the kernel cannot predict
            # it.
            os.posix_fadvise(descriptor, offset + length, 3 * length, os.POSIX_FADV_WILLNEED)
        return os.pread(descriptor, length, offset)
    finally:
        os.close(descriptor)


def _checked(read: Read, offset: int, length: int, checksum: int) -> Buffer:
    data = read(offset, length)
    if len(data) != length:
        raise DamagedBlock("it is missing or cut short")
    if xxhash.xxh3_64_intdigest(data) != checksum:
        raise DamagedBlock("its checksum is wrong")
    return data


def _encode(content: Batch | Pairs | list[Any]) -> list[Buffer]:
    pieces: list[Buffer]
    if isinstance(content, Batch):
        # Only batches go out of band: a user's own arrays would come back read-only.
        buffers: list[pickle.PickleBuffer] = []
        pickled = dumps_rows(content, buffers)
        pieces = [pickled, *(buffer.raw() for buffer in buffers)]
    else:
        pieces = [dumps_rows(content)]
    parts: list[Buffer] = [struct.pack(f"<{len(pieces) + 1}Q", len(pieces), *map(len, pieces))]
    size = len(parts[0])
    for piece in pieces:
        padding = bytes(-size % _ALIGNMENT)
        parts += [padding, piece]
        size += len(padding) + len(piece)
    return parts
