"""Writes a DataFrame's batches into the blocks of a shuffle, and measures what was written."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...batch import Stream
from ...columnar.arrow_compute import call, from_numpy, to_numpy
from ...executor.shuffling.batches import write_batch
from ...executor.task import Task
from ...io.types.arrow_batch import TableBlock
from ...plan.operators import Exchange
from ...plan.program import ReadStored
from ...shuffle.blocks import BlockWriter
from ...shuffle.bundles import FEWEST_PARTITIONS
from .batches import batch_of, batches_of, concatenated

_BLOCK_BYTES = 2 << 20
_MOST_BUFFERED_BYTES = 32 << 20


class TableOperations:
    """The operations by which a shuffle cuts and joins a DataFrame's batches."""

    def size(self, batch: TableBlock) -> int:
        return int(batch.table.nbytes)

    def take(self, batch: TableBlock, rows: Any) -> TableBlock:
        if isinstance(rows, slice):
            return TableBlock(batch.table.slice(rows.start, rows.stop - rows.start))
        positions = from_numpy(np.asarray(rows))
        columns = [call("take", column, positions) for column in batch.table.columns]
        return TableBlock(batch_of(columns, len(rows)))

    def kind(self, batch: TableBlock) -> Hashable:
        return tuple(batch.table.schema.types)

    def concatenate(self, batches: Sequence[TableBlock]) -> TableBlock:
        return TableBlock(concatenated([batch.table for batch in batches]))

    def as_pairs(self, batch: TableBlock) -> None:
        return None

    def for_task(self, batch: TableBlock) -> TableBlock:
        return batch


def write(
    task: Task, exchange: Exchange, stream: Stream, writer: BlockWriter, bundled_bytes: float
) -> None:
    """Small pieces are bundled for as long as the file stays under `bundled_bytes`."""
    count = exchange.partitions
    limit = min(count * _BLOCK_BYTES, _MOST_BUFFERED_BYTES, task.memory // 16)
    for batch in _gathered(batches_of(stream), limit):
        if count == 1:
            writer.write(0, TableBlock(batch))
            continue
        *columns, last = batch.columns
        rows, places = TableBlock(batch_of(columns, len(batch))), to_numpy(last, np.int32) % count
        may_bundle = count >= FEWEST_PARTITIONS and writer.size + batch.nbytes < bundled_bytes
        write_batch(writer, TableOperations(), rows, places, count, may_bundle)


def _gathered(batches: Iterator[pa.RecordBatch], limit: int) -> Iterator[pa.RecordBatch]:
    held: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        held.append(batch)
        size += batch.nbytes + len(batch)
        if size >= limit:
            whole, held, size = concatenated(held), [], 0
            yield whole
    if held:
        yield concatenated(held)


def measure(task: Task, partition: int, inputs: Sequence[Stream]) -> Stream:
    """Give one row: the bytes and the rows that the stage's shuffle holds, from its indexes."""
    operators = (operator for operator, _ in task.stage_cache["program"].entries)
    [stage] = (read.stage for read in operators if isinstance(read, ReadStored))
    indexes = [file.index for file in task.shuffled(stage)]
    blocks = [block for index in indexes for block in index.blocks]
    blocks += (bundle.block for index in indexes for bundle in index.bundles)
    yield [(sum(block.length for block in blocks), sum(block.rows for block in blocks))]


def size_of(stream: Stream) -> tuple[int, int]:
    """Return the bytes and the rows of a stream."""
    sizes = [(batch.nbytes, len(batch)) for batch in batches_of(stream)]
    return sum(size for size, _ in sizes), sum(rows for _, rows in sizes)
