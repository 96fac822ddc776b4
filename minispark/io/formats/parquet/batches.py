"""Decodes the row groups of a Parquet file as batches of a few megabytes.

A file's sizes say little about its rows, since a dictionary stores a long value only once. So the
length of a batch also follows the longest value in each dictionary, and the rows read so far.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...types.resizing import resized
from .opening import Opener

BATCH_BYTES = 4 << 20
MOST_ROWS = 128 << 10
_FIRST_ROWS = 256
# Even if every row has the longest value of each dictionary, a batch is no larger than this.
_WORST_BYTES = 32 << 20


def batches(
    open_parquet: Opener, groups: Sequence[int], names: Sequence[str], size: int = BATCH_BYTES
) -> Iterator[pa.RecordBatch]:
    """Yields the columns `names` of these row groups, with times in microseconds."""
    return resized(_decoded(open_parquet, groups, names, size), size, MOST_ROWS // 2)


def _decoded(
    open_parquet: Opener, groups: Sequence[int], names: Sequence[str], size: int
) -> Iterator[pa.RecordBatch]:
    parquet, rows = open_parquet("us"), _FIRST_ROWS
    for at in groups:
        if not parquet.metadata.row_group(at).num_rows:
            continue
        most = _most_rows(open_parquet, parquet, at, names, size)
        for batch in parquet.iter_batches(min(rows, most), [at], names, use_threads=False):
            rows = max(1, min(len(batch) * size // (batch.get_total_buffer_size() + 1), MOST_ROWS))
            parquet.reader.set_batch_size(min(rows, most))
            yield batch


def _most_rows(open_parquet: Opener, parquet: Any, at: int, names: Sequence[str], size: int) -> int:
    group, wanted = parquet.metadata.row_group(at), set(names)
    leaves = [n for n, path in enumerate(parquet.reader.column_paths) if path[0] in wanted]
    chunks = list(map(group.column, leaves))
    decoded = sum(max(chunk.total_uncompressed_size, 4 * chunk.num_values) for chunk in chunks)
    coded = [
        (leaf, chunk)
        for leaf, chunk in zip(leaves, chunks, strict=True)
        if chunk.physical_type == "BYTE_ARRAY"
        and chunk.has_dictionary_page
        and chunk.total_uncompressed_size * chunk.num_values > _WORST_BYTES // len(chunks)
    ]
    worst = 0
    if coded:
        reader = open_parquet("us", [chunk.path_in_schema for _, chunk in coded]).reader
        for leaf, chunk in coded:
            first = next(reader.iter_batches(1, [at], [leaf], use_threads=False))
            worst += _longest(first.column(0)) * chunk.num_values
    rows: int = min(
        group.num_rows * size // (decoded + 1), group.num_rows * _WORST_BYTES // (worst + 1)
    )
    return max(1, rows)


def _longest(column: pa.Array) -> int:
    """Returns the length of the longest value in the dictionary of a column with one leaf."""
    if pa.types.is_dictionary(column.type):
        values = column.dictionary
        if not len(values):
            return 0
        width = np.int64 if "large" in str(values.type) else np.int32
        return int(np.diff(np.frombuffer(values.buffers()[1], width, len(values) + 1)).max())
    if pa.types.is_struct(column.type):
        return _longest(column.field(0))
    return _longest(column.values) if pa.types.is_nested(column.type) else 0
