"""Reads the partitions of one shuffle, at a cost that follows their rows.

An executor keeps one reader for all its tasks of a stage. The reader sorts the maps' indexes by
partition once, so a task never looks at a map that has nothing for it. It reads bundles for a
*window* of consecutive partitions at a time, and keeps their pieces for the tasks that follow.
"""

from __future__ import annotations

import pickle
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from operator import itemgetter
from typing import Any, TypeAlias

from ..batch import Batch
from .blocks import Block, Bundle, being_read
from .bundles import BatchOperations
from .fetch import StoredFile, load_all

# The Python objects that keep track of one piece.
_PIECE_OVERHEAD_BYTES = 200
_BATCHES_JOINED_AT_ONCE = 256
_MOST_PIECES_IN_A_CHUNK = 1024

_Entry: TypeAlias = tuple[int, StoredFile, Any, Any]
"""A place in the shuffle's order, a file, a source and a part of it.

The source is `Block` for a block, `bytes` for a pickled piece, or the `_Joined` that has a range of
rows.
"""


class _Joined:
    """A window's rows from all the bundles of one kind, end to end."""

    def __init__(self, operations: BatchOperations) -> None:
        self.rows = 0
        self._operations = operations
        self._copied: list[Batch] = []
        self._recent: list[Batch] = []
        """Slices, each of which keeps its whole bundle alive."""

    def add(self, batch: Batch) -> None:
        self.rows += len(batch)
        self._recent.append(batch)
        if len(self._recent) == _BATCHES_JOINED_AT_ONCE:
            self._copied.append(self._operations.concatenate(self._recent))
            self._recent = []

    def finish(self) -> None:
        self._copied = [self._operations.concatenate(self._copied + self._recent)]
        self._recent = []

    def take(self, ranges: Iterable[range]) -> Any:
        rows = [row for some in ranges for row in some]
        return self._operations.for_task(self._operations.take(self._copied[0], rows))


class ShuffleReader:
    def __init__(
        self, files: Sequence[StoredFile], memory: int, operations: Callable[[], BatchOperations]
    ) -> None:
        """A window takes at most about `memory`. `operations` may be slow to import."""
        self._memory = memory
        self._operations = operations
        self._blocks = defaultdict[int, list[_Entry]](list)
        self._bundles: list[tuple[int, StoredFile, Bundle]] = []
        start = size = 0
        for file in files:
            for block in file.index.blocks:
                self._blocks[block.partition].append((start + block.offset, file, Block, block))
            for bundle in file.index.bundles:
                self._bundles.append((start + bundle.block.offset, file, bundle))
                size += bundle.block.length + _PIECE_OVERHEAD_BYTES * bundle.pieces
            start += file.summary.index_offset
        end = max((bundle.last + 1 for _, _, bundle in self._bundles), default=0)
        windows = min(end, 1 + 2 * size // memory)
        self._bounds = [0, *(end * (n + 1) // windows for n in range(windows))]
        self._window = range(0)
        self._pieces: dict[int, list[_Entry]] = {}

    def chunks(self, partition: int) -> Iterator[Batch | list[Any]]:
        """Yield a partition's rows in the order of the maps, with small pieces joined."""
        return (chunk for _, chunk in self._read(partition, itemgetter(2)))

    def chunks_by_file(self, partition: int) -> Iterator[tuple[StoredFile, Batch | list[Any]]]:
        """Yield the same rows, in chunks that each come from one file."""
        return self._read(partition, itemgetter(1, 2))

    def _read(
        self, partition: int, joined_by: Callable[[_Entry], Any]
    ) -> Iterator[tuple[StoredFile, Batch | list[Any]]]:
        own = self._blocks.get(partition, [])
        loaded = load_all([(file, block) for _, file, _, block in own])
        for _, group in groupby(sorted(own + self._bundled(partition)), joined_by):
            entries = list(group)
            _, file, source, _ = entries[0]
            if source is Block:
                yield from ((entry[1], next(loaded)) for entry in entries)
                continue
            for start in range(0, len(entries), _MOST_PIECES_IN_A_CHUNK):
                some = entries[start : start + _MOST_PIECES_IN_A_CHUNK]
                yield file, _unpickled(some) if source is bytes else source.take(e[3] for e in some)

    def _bundled(self, partition: int) -> list[_Entry]:
        while partition not in self._window and partition < self._bounds[-1]:
            at = bisect_right(self._bounds, partition)
            window = range(*self._bounds[at - 1 : at + 1])
            self._window, self._pieces = range(0), {}
            if (pieces := self._load(window)) is None:
                insort(self._bounds, window[len(window) // 2])
            else:
                self._window, self._pieces = window, pieces
        return self._pieces.get(partition, [])

    def _load(self, window: range) -> dict[int, list[_Entry]] | None:
        """Return each partition's pieces, or None if the keys are skewed and they do not fit."""
        low, high = window.start, window.stop
        wanted = [b for b in self._bundles if b[2].block.partition < high and b[2].last >= low]
        contents: Iterator[Any] = load_all([(file, bundle.block) for _, file, bundle in wanted])
        pieces = defaultdict[int, list[_Entry]](list)
        joined: dict[Hashable, _Joined] = {}
        used = 0
        for (place, file, bundle), (partitions, counts, rows) in zip(wanted, contents, strict=True):
            first, end = bisect_left(partitions, low), bisect_left(partitions, high)
            if first == end:
                continue
            source: Any = bytes
            parts: Iterable[Any]
            if isinstance(rows, list):
                parts = rows[first:end]
            else:
                operations = self._operations()
                if (source := joined.get(kind := operations.kind(rows))) is None:
                    source = joined[kind] = _Joined(operations)
                starts = list(accumulate(counts[first:end], initial=source.rows))
                parts = (range(*ends) for ends in pairwise(starts))
                source.add(operations.take(rows, slice(sum(counts[:first]), sum(counts[:end]))))
            for partition, part in zip(partitions[first:end], parts, strict=True):
                pieces[partition].append((place, file, source, part))
            used += (end - first) * (_PIECE_OVERHEAD_BYTES + bundle.block.length // bundle.pieces)
            if used > self._memory and len(window) > 1:
                return None
        for source in joined.values():
            source.finish()
        return pieces


def _unpickled(pieces: Iterable[_Entry]) -> list[Any]:
    rows: list[Any] = []
    token = being_read.set(None)
    try:
        for _, file, _, data in pieces:
            being_read.set(file)
            rows += zip(*pickle.loads(data), strict=True)
    finally:
        being_read.reset(token)
    return rows
