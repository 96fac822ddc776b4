"""Bundles: blocks that hold the rows of many partitions, each of which has only a few.

With many maps and many reducers, a map has a row or two for each reducer. A block for each of these
*pieces* would cost far more than its rows. A bundle's content is a list of three: its partitions in
ascending order, the number of rows of each, and the rows. Those are one batch, or else a pickle for
each piece, so that two tasks never get the same mutable object.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Protocol

from ..serialization import dumps_rows
from .blocks import BlockWriter, Pairs, being_written

SMALL_PIECE_BYTES = 2 << 10
# An executor reads a whole bundle even if it needs only one piece. These bytes cost about as much
# as the read itself.
BUNDLE_BYTES = 32 << 10
# A shuffle with fewer partitions has few blocks anyway.
FEWEST_PARTITIONS = 16


class BatchOperations(Protocol):
    """What a shuffle needs of a kind of batch: the compiled lane's columns, or Arrow's."""

    def size(self, batch: Any) -> int: ...

    def take(self, batch: Any, rows: Any) -> Any:
        """Return the rows that a slice, a list or an array of positions names."""

    def kind(self, batch: Any) -> Hashable:
        """Return a key that is equal for batches that can be concatenated."""

    def concatenate(self, batches: Sequence[Any]) -> Any: ...

    def as_pairs(self, batch: Any) -> list[Any] | None:
        """Return the batch as Python's (key, value) rows if tasks cannot share it, else None."""

    def for_task(self, batch: Any) -> Any:
        """Return rows that were taken from a bundle, such that the task may change them."""


def pickled_piece(writer: BlockWriter, keys: Sequence[Any], values: Sequence[Any]) -> bytes:
    token = being_written.set(writer)
    try:
        return dumps_rows((keys, values))
    finally:
        being_written.reset(token)


def write_pairs(writer: BlockWriter, parts: Mapping[int, Pairs], size: int) -> None:
    """Write Python's rows, which take about `size` bytes in all, and bundle the small pieces."""
    most_rows = SMALL_PIECE_BYTES * sum(len(pairs.keys) for pairs in parts.values()) // max(size, 1)
    partitions, counts, pieces, held = list[int](), list[int](), list[bytes](), 0
    for partition in sorted(parts):
        keys, values = parts[partition]
        piece = pickled_piece(writer, keys, values) if len(keys) <= most_rows else None
        if piece is None or len(piece) > 2 * SMALL_PIECE_BYTES:
            writer.write(partition, parts[partition])
            continue
        partitions.append(partition)
        counts.append(len(keys))
        pieces.append(piece)
        held += len(piece)
        if held >= BUNDLE_BYTES:
            writer.write_bundle(partitions, counts, pieces)
            partitions, counts, pieces, held = [], [], [], 0
    if pieces:
        writer.write_bundle(partitions, counts, pieces)
