"""Arrow record batches as the chunks of a stream."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ...batch import Chunk, Stream
from ...io.types.arrow_batch import TableBlock


def batches_of(stream: Iterable[Chunk]) -> Iterator[pa.RecordBatch]:
    for chunk in stream:
        assert isinstance(chunk, TableBlock)
        if len(chunk):
            yield chunk.table


def as_stream(batches: Iterable[pa.RecordBatch]) -> Stream:
    return (TableBlock(batch) for batch in batches if len(batch))


def batch_of(columns: Sequence[pa.Array], count: int) -> pa.RecordBatch:
    """Make a batch whose columns are known by position. With no columns it still has its rows."""
    if not columns:
        return batch_of([pa.nulls(count)], count).select([])
    return pa.RecordBatch.from_arrays(columns, [str(at) for at in range(len(columns))])


def concatenated(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    """Copy batches into one. Their names may differ, as those of a union's sides do."""
    columns = zip(*(batch.columns for batch in batches), strict=True)
    return batch_of([pa.concat_arrays(parts) for parts in columns], sum(map(len, batches)))


def rebatched(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield from (batch.slice(start, rows) for start in range(0, len(batch), rows))


def relabelled(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """View a batch under another schema, which must have the same layout in memory."""
    return pa.record_batch(_Relabelled(batch, schema))


@dataclass(frozen=True)
class _Relabelled:
    batch: pa.RecordBatch
    schema: pa.Schema

    def __arrow_c_array__(self, requested_schema: Any = None) -> tuple[Any, Any]:
        return self.schema.__arrow_c_schema__(), self.batch.__arrow_c_array__()[1]


def retyped(kind: pa.DataType, leaf: Any, by_position: bool = False) -> pa.DataType:
    """Apply `leaf` to the plain types inside a type. `by_position` renames structs' fields."""
    if pa.types.is_map(kind):
        return pa.map_(*(retyped(k, leaf, by_position) for k in (kind.key_type, kind.item_type)))
    if pa.types.is_list(kind):
        return pa.list_(retyped(kind.value_type, leaf, by_position))
    if pa.types.is_struct(kind):
        return pa.struct(
            (f"f{at}" if by_position else field.name, retyped(field.type, leaf, by_position))
            for at, field in enumerate(kind)
        )
    return leaf(kind)


def without_zone(kind: pa.DataType) -> pa.DataType:
    return pa.timestamp("us") if pa.types.is_timestamp(kind) else kind
