"""Brings a DataFrame's batches to the driver."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import pyarrow as pa

from ...batch import Stream
from ...errors import too_large_a_result
from ...executor.failures import ResultTooLarge
from .batches import batches_of, concatenated


def collect_batches(stream: Stream, most_bytes: int | None = None) -> list[pa.RecordBatch]:
    # A batch may be a slice of a larger one, all of which would be pickled.
    return [concatenated([batch]) for batch in limited(batches_of(stream), most_bytes)]


def limited(batches: Iterable[pa.RecordBatch], most_bytes: int | None) -> Iterator[pa.RecordBatch]:
    size = 0
    for batch in batches:
        size += batch.nbytes
        if most_bytes is not None and size > most_bytes:
            raise ResultTooLarge(too_large_a_result(most_bytes))
        yield batch


def unpacked(results: Iterable[list[pa.RecordBatch]]) -> list[pa.RecordBatch]:
    return [batch for result in results for batch in result]
