"""The units in which rows move through a task.

A *stream* is an iterator of *chunks*, to be consumed in order. A chunk is a `Batch`, which has not
made Python objects of its rows yet, or any iterable of rows. A `list` is already computed; other
iterables may run the user's functions as they are read.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, ClassVar, TypeAlias

from .util.sizeof import size_of, size_of_items
from .util.stored_pickles import tagged

SLICE_BYTES = 1 << 20
_MAX_SLICE_ROWS = 8192
# A prime, so that the rows which are measured do not fall in step with a pattern in the data.
_STEP_ROWS = 127


class Batch:
    """Immutable rows in bulk form. This is no `ABC`, which would slow every `isinstance`."""

    __slots__ = ()
    is_columnar: ClassVar[bool] = False
    """True for the compiled lane's columns."""

    @property
    def has_column(self) -> bool:
        """Whether the compiled lane can take these rows without converting them."""
        return self.is_columnar

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def rows(self) -> list[Any]:
        """Return the rows as new Python objects."""

    def origin(self, row: int) -> str | None:
        """Return the file that a row was read from, and its line if known, for error messages."""
        return None


Chunk: TypeAlias = Batch | Iterable[Any]
Stream: TypeAlias = Iterator[Chunk]
Where: TypeAlias = Callable[[int], str]
"""Names the file and line of a row. It may read the file, and it is never stored."""


class FileRows(list[Any]):
    """Rows that were read from a file, and can say where."""

    __slots__ = ("origin",)

    def __init__(self, rows: Iterable[Any], origin: Where) -> None:
        super().__init__(rows)
        self.origin = origin

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)


class TextBlock(Batch):
    """Whole lines as valid UTF-8, each ended by one LF, with no CR anywhere.

    `files` lists (name, offset in `data` where that file's lines end), since small files share a
    block.
    """

    __slots__ = ("data", "files", "where")

    def __init__(
        self, data: bytes, files: Sequence[tuple[str, int]], where: Where | None = None
    ) -> None:
        self.where = where
        self.data = data
        self.files = files

    def __len__(self) -> int:
        return self.data.count(b"\n")

    def __reduce__(self) -> tuple[Any, ...]:
        return tagged("text block", self.data, self.files)

    def rows(self) -> list[str]:
        lines = self.data.decode().split("\n")
        lines.pop()
        return lines

    def origin(self, row: int) -> str | None:
        if self.where:
            return self.where(row)
        start = 0
        for name, end in self.files:
            row -= self.data.count(b"\n", start, end)
            if row < 0:
                return name
            start = end
        return None


class RangeBlock(Batch):
    """Evenly spaced integers."""

    __slots__ = ("numbers",)

    def __init__(self, numbers: range) -> None:
        self.numbers = numbers

    def __len__(self) -> int:
        return len(self.numbers)

    def __reduce__(self) -> tuple[Any, ...]:
        return tagged("range block", self.numbers)

    def rows(self) -> list[int]:
        return list(self.numbers)


def rows_between(rows: list[Any], start: int, stop: int) -> list[Any]:
    if isinstance(rows, FileRows):
        origin = rows.origin
        return FileRows(rows[start:stop], lambda row: origin(start + row))
    return rows[start:stop]


def origin_of(chunk: Chunk, row: int) -> str | None:
    return chunk.origin(row) if isinstance(chunk, Batch | FileRows) else None


def rows_of(chunk: Chunk) -> Iterable[Any]:
    return chunk.rows() if isinstance(chunk, Batch) else chunk


def flatten(stream: Iterable[Chunk]) -> Iterator[Any]:
    """Iterate lazily over every row of a stream."""
    return chain.from_iterable(map(rows_of, stream))


def slices(chunk: Chunk) -> Iterator[tuple[list[Any], int]]:
    """Yield a chunk's rows in lists of about a megabyte, each with its estimated size."""
    rows, count = iter(rows_of(chunk)), 16
    while batch := list(islice(rows, min(count, _STEP_ROWS))):
        # The rows may grow at any point, so a few are taken at a time, and the last is measured.
        taken, size = len(batch), size_of_items(batch, 4)
        while taken == _STEP_ROWS and len(batch) < count and size < 2 * SLICE_BYTES:
            batch += (more := list(islice(rows, _STEP_ROWS)))
            taken = len(more)
            size += taken * size_of(batch[-1])
        size += 8 * len(batch)
        yield batch, size
        count = max(1, min(len(batch) * SLICE_BYTES // size, 16 * count, _MAX_SLICE_ROWS))


def all_slices(stream: Iterable[Chunk]) -> Iterator[tuple[list[Any], int]]:
    for chunk in stream:
        yield from slices(chunk)


def pieces(stream: Iterable[Chunk]) -> Iterator[Batch | list[Any]]:
    """Yield a stream in units that suit a block: whole batches, or a megabyte of other rows."""
    held: list[Any] = []
    held_bytes = 0
    for chunk in stream:
        if isinstance(chunk, Batch):
            if held:
                yield held
                held, held_bytes = [], 0
            yield chunk
            continue
        for rows, size in slices(chunk):
            held += rows
            held_bytes += size
            if held_bytes >= SLICE_BYTES:
                yield held
                held, held_bytes = [], 0
    if held:
        yield held


def in_lists(rows: Iterable[Any], length: int = _MAX_SLICE_ROWS) -> Iterator[list[Any]]:
    iterator = iter(rows)
    while batch := list(islice(iterator, length)):
        yield batch
