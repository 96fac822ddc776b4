"""Builds Arrow arrays from their buffers, and reads their buffers back.

`pa.array` and `Array.to_numpy` import pandas wherever it is installed, and most methods of an array
import `pyarrow.compute`. Either takes longer than a whole small query.
"""

from __future__ import annotations

from collections.abc import Sequence, Sized
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..errors import PySparkValueError

Valid: TypeAlias = NDArray[np.bool_] | None
"""Which values are not null. None says that all are."""

_MAX_OFFSET = 2**31 - 1


def fixed_width(kind: pa.DataType, values: NDArray[Any], valid: Valid) -> pa.Array:
    """`values` holds only those that are not null."""
    values = _spread(values, valid)
    data = _bitmap(values) if kind == pa.bool_() else pa.py_buffer(values)
    return pa.Array.from_buffers(kind, len(values), [_bitmap(valid), data])


def byte_strings(kind: pa.DataType, data: bytes, offsets: NDArray[Any], valid: Valid) -> pa.Array:
    buffers = [_bitmap(valid), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(kind, len(offsets) - 1, buffers)


def lists(kind: pa.DataType, items: pa.Array, offsets: NDArray[Any], valid: Valid) -> pa.Array:
    buffers = [_bitmap(valid), pa.py_buffer(offsets)]
    return pa.Array.from_buffers(kind, len(offsets) - 1, buffers, children=[items])


def maps(
    kind: pa.DataType, keys: pa.Array, items: pa.Array, offsets: NDArray[Any], valid: Valid
) -> pa.Array:
    entries = structs(kind.field(0).type, [keys, items], len(keys), None)
    return lists(kind, entries, offsets, valid)


def structs(kind: pa.DataType, fields: Sequence[pa.Array], count: int, valid: Valid) -> pa.Array:
    return pa.Array.from_buffers(kind, count, [_bitmap(valid)], children=list(fields))


def offsets_of(values: Sequence[Sized], valid: Valid) -> NDArray[np.int32]:
    """`values` holds only those that are not null."""
    lengths = _spread(np.fromiter(map(len, values), np.int64, len(values)), valid)
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    if offsets[-1] > _MAX_OFFSET:
        raise PySparkValueError("one batch of a column exceeds 2 GiB; convert fewer rows at a time")
    return offsets.astype(np.int32)


def read_valid(array: pa.Array) -> Valid:
    if not array.null_count:
        return None
    if pa.types.is_null(array.type):
        return np.zeros(len(array), np.bool_)
    first, skipped = divmod(array.offset, 8)
    bitmap = np.frombuffer(array.buffers()[0], np.uint8)[first:]
    bits = np.unpackbits(bitmap, count=skipped + len(array), bitorder="little")
    return bits[skipped:].view(np.bool_)


def read_values(array: pa.Array, dtype: Any) -> NDArray[Any]:
    """View the values of a fixed-width array that is not empty. A null's value is undefined."""
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]


def read_items(array: pa.Array) -> tuple[pa.Array, NDArray[np.int32]]:
    """Return the items of an array of lists or maps, and offsets into them that start at 0."""
    offsets = read_values(array.offsets, np.int64 if array.offsets.type == pa.int64() else np.int32)
    items = array.values[int(offsets[0]) : int(offsets[-1])]
    return items, (offsets - offsets[0]).astype(np.int32)


def _spread(values: NDArray[Any], valid: Valid) -> NDArray[Any]:
    if valid is None:
        return values
    spread = np.zeros(len(valid), values.dtype)
    spread[valid] = values
    return spread


def _bitmap(bits: NDArray[Any] | None) -> pa.Buffer | None:
    return None if bits is None else pa.py_buffer(np.packbits(bits, bitorder="little"))
