"""Gives Arrow data from outside, such as a program's own table, the layout of Spark's types."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from ...columnar.arrow_compute import call, cast, kernels
from .. import types as t
from . import buffers
from .arrow_types import from_arrow_schema, is_any_list, to_arrow_type
from .encoder import null_error
from .inference import length_mismatch, renamed


def from_table(
    table: pa.Table | pa.RecordBatch, schema: t.StructType | Sequence[str] | None, zone: str
) -> tuple[t.StructType, list[pa.Array]]:
    """Do what `createDataFrame` does with an Arrow table. Columns are matched by position."""
    if schema is not None and len(schema) != table.num_columns:
        raise length_mismatch(len(schema), table.num_columns)
    if not isinstance(schema, t.StructType):
        schema = renamed(from_arrow_schema(table.schema, prefer_ntz=False), schema)
    arrays = []
    for column, field in zip(table.columns, schema, strict=True):
        if column.null_count and not field.nullable:
            raise null_error(f"field {field.name}")
        arrays.append(conform(column, field.dataType, zone))
    return schema, arrays


def conform(array: pa.Array | pa.ChunkedArray, kind: t.DataType, zone: str) -> pa.Array:
    """Cast to exactly `to_arrow_type(kind)`, or raise if a value would change.

    Nanoseconds are dropped, and a timestamp with no zone becomes an instant in `zone`.
    """

    def leaf(values: pa.Array, kind: t.DataType) -> pa.Array:
        if pa.types.is_timestamp(values.type) or pa.types.is_duration(values.type):
            values = _in_microseconds(values)
        naive = pa.types.is_timestamp(values.type) and values.type.tz is None
        if naive and isinstance(kind, t.TimestampType) and zone != "UTC":
            options = kernels().AssumeTimezoneOptions(zone, ambiguous="latest")
            values = call("assume_timezone", values, options=options)
        wanted = to_arrow_type(kind)
        return values if values.type == wanted else cast(values, wanted)

    if isinstance(array, pa.ChunkedArray):
        chunks = [conform(chunk, kind, zone) for chunk in array.chunks]
        if len(chunks) == 1:
            return chunks[0]
        return pa.concat_arrays(chunks) if chunks else pa.nulls(0, to_arrow_type(kind))
    if not len(array):
        return pa.nulls(0, to_arrow_type(kind))
    # The names of lists' items take no part in `==`, so the types are compared as text.
    return array if str(array.type) == str(to_arrow_type(kind)) else map_leaves(array, kind, leaf)


def map_leaves(
    array: pa.Array, kind: t.DataType, leaf: Callable[[pa.Array, t.DataType], pa.Array]
) -> pa.Array:
    """Rebuild lists, maps and structs round what `leaf` makes of the plain values inside them."""
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if pa.types.is_dictionary(array.type):
        array = call("take", array.dictionary, array.indices)
    if isinstance(kind, t.StructType) and pa.types.is_struct(array.type):
        if array.type.num_fields != len(kind):
            raise length_mismatch(len(kind), array.type.num_fields)
        names = [field.name for field in array.type]
        by_name = names != kind.names and sorted(names) == sorted(kind.names)
        children = array.flatten()
        fields = [
            map_leaves(children[names.index(f.name) if by_name else at], f.dataType, leaf)
            for at, f in enumerate(kind)
        ]
        struct = pa.struct(zip(kind.names, (field.type for field in fields), strict=True))
        return buffers.structs(struct, fields, len(array), buffers.read_valid(array))
    if isinstance(kind, t.ArrayType) and is_any_list(array.type):
        items, offsets = _items(array)
        items = map_leaves(items, kind.elementType, leaf)
        return buffers.lists(pa.list_(items.type), items, offsets, buffers.read_valid(array))
    if isinstance(kind, t.MapType) and pa.types.is_map(array.type):
        entries, offsets = _items(array)
        keys = map_leaves(entries.field(0), kind.keyType, leaf)
        items = map_leaves(entries.field(1), kind.valueType, leaf)
        valid = buffers.read_valid(array)
        return buffers.maps(pa.map_(keys.type, items.type), keys, items, offsets, valid)
    return leaf(array, kind)


def _items(array: pa.Array) -> tuple[pa.Array, np.typing.NDArray[np.int32]]:
    if not len(array):
        return array.values[:0], np.zeros(1, np.int32)
    if pa.types.is_fixed_size_list(array.type):
        size = array.type.list_size
        items = array.values.slice(array.offset * size, len(array) * size)
        return items, np.arange(len(array) + 1, dtype=np.int32) * size
    return buffers.read_items(array)


def _in_microseconds(array: pa.Array) -> pa.Array:
    if array.type.unit != "ns" or not len(array):
        return array
    is_instant = pa.types.is_timestamp(array.type)
    kind = pa.timestamp("us", array.type.tz) if is_instant else pa.duration("us")
    micros, valid = buffers.read_values(array, np.int64) // 1000, buffers.read_valid(array)
    return buffers.fixed_width(kind, micros if valid is None else micros[valid], valid)
