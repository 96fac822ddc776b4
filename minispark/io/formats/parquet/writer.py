"""Writes one part of `saveAsParquetFile`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import pyarrow as pa

from ....batch import Batch, Stream
from ...types.arrow_batch import TableBlock
from ...types.batches import as_flat, row_lists
from ...types.column_layout import ColumnLayout
from ...types.to_arrow import build_batch
from .row_groups import write_row_groups


@dataclass(frozen=True)
class ParquetWriter:
    layout: ColumnLayout
    schema: pa.Schema
    codec: str

    def __call__(self, out: IO[bytes], stream: Stream) -> None:
        batches = (build_batch(data, self.layout, self.schema) for data in _batches_or_rows(stream))
        write_row_groups(out, self.schema, batches, self.codec)


def without_null_types(schema: pa.Schema) -> pa.Schema:
    """Makes text of the columns that hold only None.

    Other tools take the types of a table from one of its files, and they can convert any value to
    text but none to the null type.
    """
    return pa.schema(map(_without_null_type, schema))


def _without_null_type(field: pa.Field) -> pa.Field:
    kind = field.type
    if pa.types.is_struct(kind):
        kind = pa.struct(map(_without_null_type, kind))
    elif pa.types.is_map(kind):
        kind = pa.map_(*map(_without_null_type, (kind.key_field, kind.item_field)))
    elif pa.types.is_list(kind):
        kind = pa.list_(_without_null_type(kind.value_field))
    return field.with_type(pa.string() if pa.types.is_null(kind) else kind)


def _batches_or_rows(stream: Stream) -> Iterator[pa.RecordBatch | list[Any]]:
    for chunk in stream:
        if isinstance(chunk, TableBlock):
            yield chunk.table
        elif isinstance(chunk, Batch) and (flat := as_flat(chunk)):
            yield flat[1]
        else:
            yield from row_lists(chunk)
