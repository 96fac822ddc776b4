"""Brings a DataFrame's batches to the driver."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from ...batch import Stream
from ...columnar.arrow_compute import call
from ...errors import too_large_a_result
from ...executor.failures import ResultTooLarge
from ...io.types.arrow_batch import TableBlock
from ...util.stored_pickles import loads
from .batches import batches_of, concatenated


def collect_batches(stream: Stream) -> Iterator[TableBlock]:
    # A batch may be a slice of a larger one, all of which would be pickled.
    return (TableBlock(concatenated([batch])) for batch in batches_of(stream))


def limited(batches: Iterable[pa.RecordBatch], most_bytes: int | None) -> Iterator[pa.RecordBatch]:
    size = 0
    for batch in batches:
        size += batch.nbytes
        if most_bytes is not None and size > most_bytes:
            raise ResultTooLarge(too_large_a_result(most_bytes))
        yield batch


def unpacked(results: Iterable[list[bytes]]) -> list[pa.RecordBatch]:
    return [loads(block).table for result in results for block in result]


def values_of(position: int, wants_all: bool, stream: Stream) -> set[Any]:
    """Return a column's values without its nulls: all, or each batch's least and greatest."""
    found = set()
    for batch in batches_of(stream):
        column = batch.column(position)
        found.update(column.to_pylist() if wants_all else call("min_max", column).as_py().values())
    return found - {None}
