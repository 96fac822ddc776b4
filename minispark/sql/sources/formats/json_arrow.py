"""Has Arrow parse JSON lines, where its answer is sure to be Spark's."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa
from pyarrow import json

from ....io.formats.csv.syntax import count_lines
from ... import types as t
from ...values.arrow_types import to_arrow_type
from ...values.conform import map_leaves
from ...values.from_text import TextForms, from_texts

_NATIVE = t.StringType, t.IntegralType, t.DoubleType, t.BooleanType


def by_arrow(
    run: bytes, fields: Sequence[t.StructField], forms: TextForms
) -> list[pa.Array] | None:
    """Return None unless each line is one object whose values all fit their types."""
    schema, count = _parsed_type(t.StructType(list(fields))), count_lines(run)
    if schema is None or not fields or run[:1] != b"{" or run.count(b"\n{") != count - 1:
        return None

    def leaf(values: pa.Array, kind: t.DataType) -> pa.Array:
        if not isinstance(kind, t.DatetimeType):
            return values
        times = from_texts(values, kind, forms)
        if times.null_count > values.null_count:
            raise pa.ArrowInvalid("a text is not a date or a time")
        return times

    try:
        table = json.read_json(
            pa.BufferReader(run),
            json.ReadOptions(use_threads=False, block_size=len(run) + 1),
            json.ParseOptions(pa.schema(schema), unexpected_field_behavior="ignore"),
        )
        table.validate()
        if table.num_rows != count:
            return None
        columns = (pa.concat_arrays(column.chunks) for column in table.columns)
        return [map_leaves(c, f.dataType, leaf) for c, f in zip(columns, fields, strict=True)]
    except pa.ArrowException:
        return None


def _parsed_type(kind: t.DataType) -> pa.DataType | None:
    """Return the type for Arrow to parse, in which dates and times are still text."""
    if isinstance(kind, t.StructType):
        inner = [_parsed_type(field.dataType) for field in kind]
        is_sure = not any(each is None for each in inner) and len(set(kind.names)) == len(kind)
        return pa.struct(list(zip(kind.names, inner, strict=True))) if is_sure else None
    if isinstance(kind, t.ArrayType):
        element = _parsed_type(kind.elementType)
        return None if element is None else pa.list_(element)
    if isinstance(kind, t.DatetimeType):
        return pa.string()
    return to_arrow_type(kind) if isinstance(kind, _NATIVE) else None
