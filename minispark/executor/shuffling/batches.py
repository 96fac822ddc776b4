"""Divides a batch among a shuffle's partitions: a block for each large piece, and bundles."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from ...shuffle import bundles
from ...shuffle.blocks import BlockWriter
from ...shuffle.bundles import BUNDLE_BYTES, SMALL_PIECE_BYTES, BatchOperations

if TYPE_CHECKING:
    from ...columnar.indexes import Index


def write_batch(
    writer: BlockWriter,
    operations: BatchOperations,
    batch: Any,
    places: Index,
    count: int,
    may_bundle: bool,
) -> None:
    """Write each row to the partition that `places` gives it, out of `count`."""
    # NumPy's stable sort takes linear time on numbers of up to 16 bits.
    order = np.argsort(places.astype(np.min_scalar_type(count)), kind="stable")
    if len(places) < count:
        partitions, counts = np.unique(places, return_counts=True)
    else:
        counts = np.bincount(places)
        partitions = np.flatnonzero(counts)
        counts = counts[partitions]
    starts = np.cumsum(counts) - counts
    own = np.ones(len(counts), bool)
    if may_bundle:
        sizes = counts * (operations.size(batch) / len(places) + 1)
        small = np.flatnonzero(sizes <= SMALL_PIECE_BYTES)
        cuts = np.flatnonzero(np.diff(np.cumsum(sizes[small]) // BUNDLE_BYTES)) + 1
        for pieces in np.split(small, cuts) if len(small) else ():
            lengths = counts[pieces]
            shifts = np.repeat(starts[pieces] - (np.cumsum(lengths) - lengths), lengths)
            rows = operations.take(batch, order[shifts + np.arange(len(shifts))])
            if operations.size(rows) <= 2 * BUNDLE_BYTES:  # Some rows are far above the mean.
                own[pieces] = False
                _bundle(writer, operations, rows, partitions[pieces].tolist(), lengths.tolist())
    for piece in np.flatnonzero(own).tolist():
        rows = order[starts[piece] : starts[piece] + counts[piece]]
        writer.write(int(partitions[piece]), operations.take(batch, rows))


def _bundle(
    writer: BlockWriter,
    operations: BatchOperations,
    batch: Any,
    partitions: list[int],
    counts: list[int],
) -> None:
    if (pairs := operations.as_pairs(batch)) is not None:
        rows = iter(pairs)
        pieces = (zip(*islice(rows, count), strict=True) for count in counts)
        batch = [bundles.pickled_piece(writer, *piece) for piece in pieces]
    writer.write_bundle(partitions, counts, batch)
