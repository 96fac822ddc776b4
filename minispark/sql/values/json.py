"""Converts between JSON texts and Arrow arrays, as Spark's `from_json` and `to_json` do."""

from __future__ import annotations

import binascii
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from ...columnar.arrow_compute import call, kernels
from .. import types as t
from ..errors import SparkRuntimeException
from . import buffers
from .arrow_types import to_arrow_type
from .from_text import TextForms
from .json_conversion import JsonConverter, Misfit, json_string
from .json_syntax import JsonSyntax, TrailingText
from .raw import from_raw, to_raw
from .to_text import constant, joined, map_distinct, respelled, to_texts

_USUAL_FORMS = TextForms()
_USUAL_SYNTAX = JsonSyntax()


def from_json(
    texts: Iterable[str | None],
    kind: t.DataType,
    forms: TextForms = _USUAL_FORMS,
    syntax: JsonSyntax = _USUAL_SYNTAX,
    *,
    fails: bool = False,
    corrupt_column: str = "_corrupt_record",
) -> pa.Array:
    """Parse each text as a struct, an array or a map. A blank text is null.

    What is malformed becomes null, unless `fails` is set. A struct itself stays, and the text goes
    into its `corrupt_column` if it has that field.
    """
    converter = JsonConverter(kind, forms, keeps_text=False)
    names = kind.names if isinstance(kind, t.StructType) else None
    # One object may stand for an array of one.
    wraps = isinstance(kind, t.ArrayType) and isinstance(kind.elementType, t.StructType)

    def convert(text: str | None) -> Any:
        if text is None or not text.strip():
            return None
        converter.misfits.clear()
        try:
            value = _first_value(syntax, text)
            if value is None:
                raise Misfit(value, kind, "")
            result = converter.convert([value] if wraps and isinstance(value, dict) else value)
            problem: Exception | None = next(iter(converter.misfits), None)
        except (ValueError, RecursionError, Misfit) as error:
            result, problem = None if names is None else [None] * len(names), error
        if problem and fails:
            raise SparkRuntimeException(
                f"{text[:200]!r} is malformed ({problem}); the mode PERMISSIVE reads nulls instead",
                "MALFORMED_RECORD_IN_PARSING.WITHOUT_SUGGESTION",
            )
        if problem and result and names and corrupt_column in names:
            result[names.index(corrupt_column)] = text
        return result

    return from_raw(list(map(convert, texts)), to_arrow_type(kind))


def to_json(
    array: pa.Array, kind: t.DataType, forms: TextForms = _USUAL_FORMS, keeps_nulls: bool = False
) -> pa.Array:
    """Return the text of each value, or null for a null. Null fields need `keeps_nulls`."""
    if array.null_count == len(array):
        return pa.nulls(len(array), pa.string())

    def inner(values: pa.Array, kind: t.DataType) -> pa.Array:
        return call("coalesce", to_json(values, kind, forms, keeps_nulls), constant("null"))

    if isinstance(kind, t.StructType):
        members = [pa.repeat(constant(""), len(array))]
        for field, values in zip(kind, array.flatten(), strict=True):
            own = field.dataType
            texts = inner(values, own) if keeps_nulls else to_json(values, own, forms)
            members.append(joined(f",{json_string(field.name)}:", texts))
        # Each member begins with a comma, and the brace takes the place of the first.
        opening = kernels().ReplaceSliceOptions(0, 1, "{")
        texts = call("binary_replace_slice", joined(*members, nulls="replace"), options=opening)
        return call("if_else", call("is_valid", array), joined(texts, "}"), constant(None))
    if isinstance(kind, t.ArrayType | t.MapType):
        items, offsets = buffers.read_items(array)
        if isinstance(kind, t.ArrayType):
            texts, (opening, closing) = inner(items, kind.elementType), "[]"
        else:
            keys = _quoted(_key_texts(items.field(0), kind.keyType))
            texts, (opening, closing) = (
                joined(keys, ":", inner(items.field(1), kind.valueType)),
                "{}",
            )
        lists = buffers.lists(pa.list_(pa.string()), texts, offsets, buffers.read_valid(array))
        return joined(opening, call("binary_join", lists, constant(",")), closing)
    if isinstance(kind, t.BinaryType):
        return map_distinct(array, lambda v: f'"{binascii.b2a_base64(v, newline=False).decode()}"')
    texts = to_texts(array, kind, forms)
    if isinstance(kind, t.FloatType | t.DoubleType):
        return respelled(texts, "[NI]", json_string)
    return texts if isinstance(kind, t.NumericType | t.BooleanType) else _quoted(texts)


def _first_value(syntax: JsonSyntax, text: str) -> Any:
    try:
        return syntax.parse(text)
    except TrailingText as error:
        return error.value


def _quoted(texts: pa.Array) -> pa.Array:
    return joined('"', respelled(texts, r'["\\\x00-\x1f]', lambda v: json_string(v)[1:-1]), '"')


def _key_texts(keys: pa.Array, kind: t.DataType) -> pa.Array:
    """Spark writes a key as it holds it: a date is a number of days."""
    if isinstance(kind, t.DatetimeType):
        return from_raw(list(map(str, to_raw(keys))), pa.string())
    return to_texts(keys, kind, _USUAL_FORMS)
