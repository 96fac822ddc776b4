"""Converts between columns and Arrow arrays.

Each function returns None for values that have no column of their own, and leaves them to the
caller, who converts them through Python objects.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, datetime
from typing import Any

import numpy as np

from ..row import row_type
from .arrow_compute import call, cast, from_numpy, library, to_mask, to_numpy
from .column import Column, ConstantColumn, ListColumn, NumberColumn, TupleColumn
from .indexes import Array, offsets_of
from .strings import StringColumn
from .times import DAY, EPOCH_ORDINAL, TimeColumn
from .union import UnionColumn, expanded, interleave

_MOST_BYTES = 2**31 - 1


def from_arrow(array: Any) -> Column | None:
    """Returns the column with the values of an Arrow array. A null becomes None, a struct a Row."""
    if array.null_count == len(array):
        return ConstantColumn(None, len(array))
    if not array.null_count:
        return _without_nulls(array)
    is_null = to_mask(call("is_null", array))
    positions = np.flatnonzero(~is_null)
    present = _without_nulls(call("take", array, from_numpy(positions)))
    nulls = np.flatnonzero(is_null), ConstantColumn(None, array.null_count)
    return None if present is None else interleave([(positions, present), nulls])


def _without_nulls(array: Any) -> Column | None:
    pa, kind = library(), array.type
    if kind == pa.bool_():
        return NumberColumn(to_mask(array))
    if pa.types.is_signed_integer(kind) or kind in (pa.float32(), pa.float64()):
        letter = "i" if pa.types.is_integer(kind) else "f"
        values = to_numpy(array, f"{letter}{kind.byte_width}")
        return NumberColumn(values.astype(f"{letter}8", copy=False))
    if kind in (pa.string(), pa.large_string()):
        return StringColumn.from_arrow(cast(array, pa.large_string()))
    if kind == pa.date32():
        return _times(to_numpy(array, np.int32).astype(np.int64), date, 1)
    if kind == pa.timestamp("us"):
        return _times(to_numpy(array, np.int64), datetime, DAY)
    if pa.types.is_list(kind):
        offsets = to_numpy(array.offsets, np.int32).astype(np.intp)
        items = from_arrow(array.values[offsets[0] : offsets[-1]])
        return None if items is None else ListColumn.of(items, np.diff(offsets))
    # A field's metadata may say that the struct stands for something other than a Row.
    if pa.types.is_struct(kind) and kind.num_fields and not kind.field(0).metadata:
        fields = [column for field in array.flatten() if (column := from_arrow(field)) is not None]
        names = tuple(field.name for field in kind)
        return TupleColumn(fields, row_type(names)) if len(fields) == len(names) else None
    return None


def _times(counts: Array, cls: type, in_a_day: int) -> Column | None:
    first, last = (int(end) // in_a_day + EPOCH_ORDINAL for end in (counts.min(), counts.max()))
    return TimeColumn(counts, cls) if first >= 1 and last <= date.max.toordinal() else None


def to_arrow(column: object, kind: Any = None) -> Any | None:
    """Returns an Arrow array that owns its buffers, if the values have exactly the type `kind`.

    Without `kind`, the type is string, bool, int64 or float64, whichever the values have.
    """
    if not isinstance(column, Column):
        return None
    if kind is None:
        kind = _plain_type(column)
        return None if kind is None else to_arrow(column, kind)
    pa, column = library(), expanded(column)
    match column:
        case ConstantColumn():
            return pa.nulls(len(column), kind)
        case UnionColumn():
            return _merged(column, kind)
        case StringColumn() if kind == pa.string():
            # Concatenating copies a slice out of its buffer, all of which would else be pickled.
            wide = pa.concat_arrays([column.to_arrow()])
            return cast(wide, kind) if wide.nbytes <= _MOST_BYTES else None
        case NumberColumn():
            return _numbers(column.data, kind)
        case TimeColumn(zone=None) if column.cls is date and kind == pa.date32():
            return from_numpy(column.data.astype(np.int32)).view(kind)
        case TimeColumn(zone=None) if column.cls is datetime and kind == pa.timestamp("us"):
            return from_numpy(column.data.copy()).view(kind)
        case ListColumn() if column.cls is list and pa.types.is_list(kind):
            items = to_arrow(column.flat(), kind.value_type)
            offsets = from_numpy(offsets_of(column.lengths()).astype(np.int32))
            return None if items is None else pa.ListArray.from_arrays(offsets, items, kind)
        case TupleColumn() if pa.types.is_struct(kind):
            fields = _fields(column, [field.type for field in kind], [field.name for field in kind])
            return None if fields is None else pa.StructArray.from_arrays(fields, fields=list(kind))
    return None


def _plain_type(column: Column) -> Any | None:
    if isinstance(column, UnionColumn):
        present = [part for part in column.parts if not _is_null(part)]
        return _plain_type(present[0]) if len(present) == 1 else None
    if isinstance(column, NumberColumn):
        pa = library()
        return {"b": pa.bool_(), "i": pa.int64(), "f": pa.float64()}[column.data.dtype.kind]
    return library().string() if isinstance(column, StringColumn) else None


def _is_null(column: Column) -> bool:
    return isinstance(column, ConstantColumn) and column.value is None


def _merged(column: UnionColumn, kind: Any) -> Any | None:
    parts = [to_arrow(part, kind) for part in column.parts]
    if any(part is None for part in parts):
        return None
    order = np.empty(len(column), np.intp)
    order[np.argsort(column.tags, kind="stable")] = np.arange(len(column))
    return call("take", library().concat_arrays(parts), from_numpy(order))


def _numbers(values: Array, kind: Any) -> Any | None:
    pa, letter = library(), values.dtype.kind
    if letter == "b" and kind == pa.bool_():
        return cast(from_numpy(values.astype(np.uint8)), kind)
    if letter == "f" and kind in (pa.float32(), pa.float64()):
        with np.errstate(over="ignore"):
            return from_numpy(values.astype(f"f{kind.byte_width}"))
    if letter != "i" or not pa.types.is_signed_integer(kind):
        return None
    narrow = values.astype(f"i{kind.byte_width}")
    return from_numpy(narrow) if kind == pa.int64() or np.array_equal(narrow, values) else None


def _fields(column: TupleColumn, kinds: Sequence[Any], names: Sequence[str]) -> list[Any] | None:
    own = getattr(column.cls, "__fields__", None) or getattr(column.cls, "_fields", names)
    if len(column.fields) != len(kinds) or list(own) != list(names):
        return None
    arrays = [to_arrow(field, kind) for field, kind in zip(column.fields, kinds, strict=True)]
    return None if any(array is None for array in arrays) else arrays
