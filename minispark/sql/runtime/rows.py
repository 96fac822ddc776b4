"""Carries rows between a DataFrame's batches and an RDD's chunks, as columns wherever it can."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ...batch import Batch, Chunk, Stream, pieces, rows_of
from ...row import row_type
from .. import types as t
from ..values.arrow_types import to_arrow_type
from ..values.from_arrow import array_to_python, arrow_to_rows
from ..values.local_time import local_zone_is_utc
from ..values.to_arrow import rows_to_arrow
from .batches import as_stream, batch_of, batches_of, relabelled, retyped, without_zone

if TYPE_CHECKING:
    from ...columnar.column import Column
    from ...executor.task import Task

# Fewer rows than this do not repay loading the compiled lane.
_WORTH_A_COLUMN_ROWS = 2048


def _as_python_sees(kind: t.DataType) -> pa.DataType:
    """A timestamp is a naive local time in Python. In UTC that is the instant's own number."""
    arrow = to_arrow_type(kind)
    return retyped(arrow, without_zone) if local_zone_is_utc() else arrow


def _viewed(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if array.type == kind:
        return array
    return relabelled(batch_of([array], len(array)), pa.schema([("", kind)])).column(0)


def as_columns(
    task: Task, arrays: Sequence[pa.Array], kinds: Sequence[t.DataType]
) -> list[Column] | None:
    """Return None if the values are better made into Python objects."""
    if not (task.may_compile and arrays and len(arrays[0]) >= _WORTH_A_COLUMN_ROWS):
        return None
    from ...columnar.arrow import from_arrow
    from ...columnar.convert import from_rows
    from ...columnar.guards import Fallback

    columns = []
    for array, kind in zip(arrays, kinds, strict=True):
        column = from_arrow(_viewed(array, _as_python_sees(kind)))
        try:
            columns.append(from_rows(array_to_python(array, kind)) if column is None else column)
        except Fallback:
            return None
    return columns


def as_array(chunk: Chunk, kind: t.DataType) -> pa.Array | None:
    """Convert a column whose values have exactly this type, with no Python object for a row."""
    if not isinstance(chunk, Batch) or not chunk.is_columnar or _forbids_inner_nulls(kind):
        return None
    from ...columnar.arrow import to_arrow

    array = to_arrow(chunk, _as_python_sees(kind))
    return None if array is None else _viewed(array, to_arrow_type(kind))


def _forbids_inner_nulls(kind: t.DataType) -> bool:
    if isinstance(kind, t.ArrayType):
        return not kind.containsNull or _forbids_inner_nulls(kind.elementType)
    fields = kind.fields if isinstance(kind, t.StructType) else ()
    return any(not field.nullable or _forbids_inner_nulls(field.dataType) for field in fields)


@dataclass(frozen=True)
class ToRows:
    schema: t.StructType

    def __call__(self, task: Task, partition: int, inputs: Sequence[Stream]) -> Stream:
        kinds = [field.dataType for field in self.schema]
        for batch in batches_of(inputs[0]):
            if columns := as_columns(task, batch.columns, kinds):
                from ...columnar.column import TupleColumn

                yield TupleColumn(columns, row_type(tuple(self.schema.names)))
            else:
                yield arrow_to_rows(batch.columns, self.schema, len(batch))


@dataclass(frozen=True)
class FromRows:
    schema: t.StructType
    verifies: bool
    are_values: bool
    """True if each row is the value of the one column, and not a record."""

    def __call__(self, task: Task, partition: int, inputs: Sequence[Stream]) -> Stream:
        return as_stream(self._batches(task, inputs[0]))

    def _batches(self, task: Task, stream: Stream) -> Iterator[pa.RecordBatch]:
        for piece in filter(len, pieces(stream)):
            arrays = self._from_columns(piece)
            if arrays is None:
                rows = list(rows_of(piece))
                records = [(row,) for row in rows] if self.are_values else rows
                task.cursor = None  # The row that was read last is not the one at fault.
                arrays = rows_to_arrow(records, self.schema, self.verifies)
            yield batch_of(arrays, len(piece))

    def _from_columns(self, piece: Batch | list[Any]) -> list[pa.Array] | None:
        if not isinstance(piece, Batch) or not piece.has_column:
            return None
        columns = [piece] if self.are_values else _fields(piece, self.schema.names)
        if columns is None or len(columns) != len(self.schema):
            return None
        pairs = list(zip(columns, self.schema, strict=True))
        arrays = [as_array(column, field.dataType) for column, field in pairs]
        for array, (_, field) in zip(arrays, pairs, strict=True):
            if array is None or (array.null_count and not field.nullable):
                return None
        return arrays


def _fields(rows: Batch, names: Sequence[str]) -> Sequence[Batch] | None:
    from ...columnar.column import ListColumn, RecordColumn, TupleColumn
    from ...columnar.fixed_lists import FixedListColumn

    if isinstance(rows, TupleColumn | FixedListColumn):
        return rows.children
    if isinstance(rows, RecordColumn) and set(names) <= set(rows.names):
        return [rows.children[rows.names.index(name)] for name in names]
    if isinstance(rows, ListColumn) and rows.is_indexable and (rows.lengths() == len(names)).all():
        return [rows.item(at) for at in range(len(names))]
    return None
