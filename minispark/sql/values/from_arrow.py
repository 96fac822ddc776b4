"""Converts Arrow arrays to the Python values that `collect` gives."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from ...row import Row, row_maker
from .. import types as t
from ..errors import PySparkNotImplementedError, PySparkValueError
from . import buffers
from .local_time import from_micros, local_zone_is_utc

# NumPy gives an int in place of a date that Python cannot hold.
_FIRST_DAY, _END_DAY = np.datetime64("0001-01-01"), np.datetime64("10000-01-01")


def arrow_to_rows(
    columns: Sequence[pa.Array | pa.ChunkedArray], schema: t.StructType, count: int
) -> list[Row]:
    """`count` gives the number of rows where there are no columns."""
    make = row_maker(tuple(schema.names))
    if not columns:
        return [make(())] * count
    values = [array_to_python(c, f.dataType) for c, f in zip(columns, schema, strict=True)]
    return list(map(make, zip(*values, strict=True)))


def array_to_python(array: pa.Array | pa.ChunkedArray, type: t.DataType) -> list[Any]:
    if isinstance(array, pa.ChunkedArray):
        return list(chain.from_iterable(array_to_python(chunk, type) for chunk in array.chunks))
    if array.null_count == len(array):
        return [None] * len(array)
    if isinstance(type, t.YearMonthIntervalType | t.CalendarIntervalType):
        raise PySparkNotImplementedError(
            f"Python has no class for a value of {type.simpleString()}; cast it to a string",
            "NOT_IMPLEMENTED",
        )
    values: list[Any]
    if isinstance(type, t.StructType):
        fields = [array.field(position) for position in range(len(type))]
        values = [*arrow_to_rows(fields, type, len(array))]
    elif isinstance(type, t.ArrayType | t.MapType):
        values = _collections(array, type)
    elif isinstance(type, t.DatetimeType):
        values = _times(array, type)
    elif pa.types.is_signed_integer(array.type):
        values = buffers.read_values(array, f"i{array.type.byte_width}").tolist()
    elif pa.types.is_floating(array.type):
        values = buffers.read_values(array, f"f{array.type.byte_width}").tolist()
    elif pa.types.is_duration(array.type):
        values = buffers.read_values(array, f"m8[{array.type.unit}]").astype("m8[us]").tolist()
    else:
        return array.to_pylist()  # type: ignore[no-any-return]
    if (valid := buffers.read_valid(array)) is not None:
        for position in np.flatnonzero(~valid).tolist():
            values[position] = None
    return values


def _collections(array: pa.Array, kind: t.ArrayType | t.MapType) -> list[Any]:
    items, offsets = buffers.read_items(array)
    bounds = pairwise(offsets.tolist())
    if isinstance(kind, t.ArrayType):
        flat = array_to_python(items, kind.elementType)
        return [flat[start:end] for start, end in bounds]
    keys = array_to_python(items.field(0), kind.keyType)
    entries = list(zip(keys, array_to_python(items.field(1), kind.valueType), strict=True))
    return [dict(entries[start:end]) for start, end in bounds]


def _times(array: pa.Array, kind: t.DatetimeType) -> list[Any]:
    if isinstance(kind, t.DateType):
        times = buffers.read_values(array, np.int32).astype("M8[D]")
    else:
        times = buffers.read_values(array, f"M8[{array.type.unit}]").astype("M8[us]")
    if (valid := buffers.read_valid(array)) is not None:
        times[~valid] = np.datetime64("1970-01-02")
    if (outside := times[~((times >= _FIRST_DAY) & (times < _END_DAY))]).size:
        raise PySparkValueError(
            f"Python has only the years 1 to 9999, so it cannot hold {outside[0]}; cast the column "
            "to a string"
        )
    if isinstance(kind, t.TimestampType) and not local_zone_is_utc():
        return list(map(from_micros, times.view(np.int64).tolist()))
    return times.tolist()  # type: ignore[no-any-return]
