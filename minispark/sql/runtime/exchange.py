"""Writes a DataFrame's batches into the blocks of a shuffle, and measures what was written."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from ...batch import Stream
from ...columnar.arrow_compute import call, from_numpy, to_numpy
from ...executor.task import Task
from ...io.types.arrow_batch import TableBlock
from ...plan.operators import Exchange
from ...plan.program import ReadStored
from ...shuffle.blocks import BlockWriter
from .batches import batch_of, batches_of, concatenated

_BLOCK_BYTES = 2 << 20
_MOST_BUFFERED_BYTES = 32 << 20


def write(task: Task, exchange: Exchange, stream: Stream, writer: BlockWriter) -> None:
    limit = min(exchange.partitions * _BLOCK_BYTES, _MOST_BUFFERED_BYTES, task.memory // 16)
    for batch in _gathered(batches_of(stream), limit):
        if exchange.partitions == 1:
            writer.write(0, TableBlock(batch))
            continue
        *columns, last = batch.columns
        numbers = to_numpy(last, np.int32) % exchange.partitions
        places = numbers.astype(np.min_scalar_type(exchange.partitions))
        order = np.argsort(places, kind="stable")
        counts = np.bincount(places)
        ends = np.cumsum(counts)
        for partition in np.flatnonzero(counts).tolist():
            rows = from_numpy(order[ends[partition] - counts[partition] : ends[partition]])
            part = batch_of([call("take", column, rows) for column in columns], len(rows))
            writer.write(partition, TableBlock(part))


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
    blocks = [block for file in task.shuffled(stage) for block in file.index.blocks]
    yield [(sum(block.length for block in blocks), sum(block.rows for block in blocks))]


def size_of(stream: Stream) -> tuple[int, int]:
    """Return the bytes and the rows of a stream."""
    sizes = [(batch.nbytes, len(batch)) for batch in batches_of(stream)]
    return sum(size for size, _ in sizes), sum(rows for _, rows in sizes)
