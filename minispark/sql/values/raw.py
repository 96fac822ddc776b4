"""Converts between Arrow arrays and *raw values*, the form in which text is parsed and written.

A raw date is its number of days, a timestamp its microseconds, and a decimal its digits without the
point. A struct is a sequence of its fields' values, and a map is a list of pairs.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from . import buffers


def from_raw(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """Text may be str or UTF-8, but not both in one array."""
    present = [value for value in values if value is not None] if None in values else values
    if not present:
        return pa.nulls(len(values), kind)
    valid = None if present is values else np.array([value is not None for value in values])
    if pa.types.is_struct(kind):
        blank = [None] * kind.num_fields
        columns = zip(*(blank if value is None else value for value in values), strict=True)
        fields = [from_raw(column, f.type) for column, f in zip(columns, kind, strict=True)]
        return buffers.structs(kind, fields, len(values), valid)
    if pa.types.is_nested(kind):
        items = from_raw(list(chain.from_iterable(present)), kind.field(0).type)
        return buffers.lists(kind, items, buffers.offsets_of(present, valid), valid)
    if isinstance(present[0], str):
        if (joined := "".join(present)).isascii():
            offsets = buffers.offsets_of(present, valid)
            return buffers.byte_strings(kind, joined.encode(), offsets, valid)
        # Half of a surrogate pair becomes a question mark, as in Java.
        present = [text.encode(errors="replace") for text in present]
    if isinstance(present[0], bytes):
        offsets = buffers.offsets_of(present, valid)
        return buffers.byte_strings(kind, b"".join(present), offsets, valid)
    if pa.types.is_decimal(kind):
        data = b"".join([digits.to_bytes(16, "little", signed=True) for digits in present])
        return buffers.fixed_width(kind, np.frombuffer(data, "V16"), valid)
    with np.errstate(over="ignore"):  # A number too large for a float is infinite.
        return buffers.fixed_width(kind, np.array(present, _numpy_type(kind)), valid)


def to_raw(array: pa.Array) -> list[Any]:
    """The array's type must not be nested."""
    kind = array.type
    if not len(array) or not (pa.types.is_primitive(kind) or pa.types.is_decimal(kind)):
        return list(array.to_pylist())
    if pa.types.is_boolean(kind) or pa.types.is_null(kind):
        return list(array.to_pylist())
    if pa.types.is_decimal(kind):
        cells = buffers.read_values(array, "V16").tolist()
        values = [int.from_bytes(cell, "little", signed=True) for cell in cells]
    else:
        values = buffers.read_values(array, _numpy_type(kind)).tolist()
    return with_nulls(values, array)


def with_nulls(values: list[Any], array: pa.Array) -> list[Any]:
    """Put None in the list wherever the array is null."""
    if (valid := buffers.read_valid(array)) is not None:
        for at in np.flatnonzero(~valid).tolist():
            values[at] = None
    return values


def text_bytes(texts: pa.Array) -> bytes:
    """Return all the characters of an array of strings."""
    if not len(texts) or texts.buffers()[2] is None:
        return b""
    offsets = np.frombuffer(texts.buffers()[1], np.int32)
    return bytes(texts.buffers()[2][offsets[texts.offset] : offsets[texts.offset + len(texts)]])


def _numpy_type(kind: pa.DataType) -> str:
    if pa.types.is_boolean(kind):
        return "bool"
    return f"{'float' if pa.types.is_floating(kind) else 'int'}{kind.bit_width}"
