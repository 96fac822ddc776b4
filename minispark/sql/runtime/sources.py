"""The sources behind `createDataFrame` and `range`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from ...batch import Chunk
from ...columnar.arrow_compute import from_numpy
from ...io.types.arrow_batch import TableBlock
from ...ports import ReadReport, Split
from .batches import as_stream, batch_of, concatenated, rebatched

_BATCH_ROWS = 1 << 16


def range_batches(numbers: range) -> Iterator[pa.RecordBatch]:
    for start in range(0, len(numbers), _BATCH_ROWS):
        some = numbers[start : start + _BATCH_ROWS]
        values = np.arange(len(some), dtype=np.int64) * some.step + some.start
        yield batch_of([from_numpy(values)], len(values))


@dataclass(frozen=True)
class _RangeSplit:
    numbers: range

    @property
    def size(self) -> int:
        return 8 * len(self.numbers)

    def read(self, report: ReadReport) -> Iterator[Chunk]:
        return as_stream(range_batches(self.numbers))


@dataclass(frozen=True)
class _BatchSplit:
    block: TableBlock

    @property
    def size(self) -> int:
        return int(self.block.table.nbytes)

    def read(self, report: ReadReport) -> Iterator[Chunk]:
        return as_stream(rebatched([self.block.table], _BATCH_ROWS))


class DriverRows:
    """A range or a record batch, cut evenly into partitions."""

    def __init__(self, rows: range | pa.RecordBatch, partitions: int) -> None:
        self._rows = rows
        self._partitions = partitions

    def splits(self) -> Sequence[Split]:
        rows = self._rows
        cuts = pairwise(len(rows) * at // self._partitions for at in range(self._partitions + 1))
        if isinstance(rows, range):
            return [_RangeSplit(rows[start:end]) for start, end in cuts]
        # A slice would pickle the whole batch, so each is copied.
        return [_BatchSplit(TableBlock(concatenated([rows[start:end]]))) for start, end in cuts]

    def __str__(self) -> str:
        rows = self._rows
        return repr(rows) if isinstance(rows, range) else f"{len(rows)} rows from the driver"
