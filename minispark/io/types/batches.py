"""Cuts a stream into the batches that a table is built from.

Columns of plain numbers, bools or text go straight to Arrow; anything else goes as rows.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from ...batch import Batch, Chunk, Stream, pieces, slices
from ...columnar.arrow import to_arrow
from ...columnar.column import RecordColumn, TupleColumn
from .arrow_batch import TableBlock
from .inference import DICT, NAMED, TUPLE, InferredType, infer_row_type, merged
from .records import field_names
from .schema import ARROW_TYPES

_KINDS = {ARROW_TYPES[kind]: kind.__name__ for kind in (bool, int, float, str)}


TablePart: TypeAlias = tuple[InferredType, "pa.RecordBatch | list[Any]"]


def row_lists(chunk: Chunk) -> Iterator[list[Any]]:
    return (rows for rows, _ in slices(chunk))


def table_parts(stream: Stream) -> Iterator[TablePart]:
    """Yields each batch, or each list of rows, together with the type of its rows."""
    for piece in filter(len, pieces(stream)):
        if isinstance(piece, list):
            yield infer_row_type(piece), piece
        elif flat := as_flat(piece):
            kind, batch = flat
            fields = {name: _infer_array(batch[name]) for name in batch.schema.names}
            yield InferredType({kind}, fields), batch
        else:
            yield from ((infer_row_type(rows), rows) for rows in row_lists(piece))


def infer_stream_type(stream: Stream) -> InferredType:
    return merged(inferred for inferred, _ in table_parts(stream))


def as_flat(batch: Batch) -> tuple[str, pa.RecordBatch] | None:
    """Returns the kind of the rows, as `infer_row_type` names it, and their columns in Arrow."""
    kind, names, columns = _taken_apart(batch)
    if not names or len({name for name in names if type(name) is str}) < len(columns):
        return None
    arrays = list(map(_as_array, columns))
    if any(array is None for array in arrays):
        return None
    return kind, pa.RecordBatch.from_arrays(arrays, list(names))


def _taken_apart(batch: Batch) -> tuple[str, Sequence[str] | None, Sequence[Any]]:
    if isinstance(batch, TableBlock):
        return NAMED, batch.table.schema.names, batch.table.columns
    if isinstance(batch, TupleColumn):
        if batch.cls is tuple:
            return TUPLE, [f"_{at + 1}" for at in range(len(batch.fields))], batch.fields
        return NAMED, field_names(batch.cls), batch.fields
    if isinstance(batch, RecordColumn):
        return DICT if batch.cls is dict else NAMED, batch.names, batch.values.fields
    return "scalar", ["value"], [batch]


def _as_array(column: Any) -> pa.Array | None:
    # Concatenating copies a slice out of its buffer, all of which would otherwise be pickled.
    if isinstance(column, pa.Array):
        return pa.concat_arrays([column]) if column.type in _KINDS else None
    return to_arrow(column)


def _infer_array(array: pa.Array) -> InferredType:
    if array.null_count == len(array):
        return InferredType()
    inferred = InferredType({_KINDS[array.type]}, has_doubles=array.type == pa.float64())
    if pa.types.is_integer(array.type):
        inferred.lowest, inferred.highest = pc.min_max(array).as_py().values()
    return inferred
