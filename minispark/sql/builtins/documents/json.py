"""Converts between JSON texts and typed values, with the options of the reader and the writer."""

from __future__ import annotations

import pyarrow as pa

from ... import types as t
from ...errors import SparkRuntimeException
from ...expressions import build as b
from ...expressions.build import STRING, Env
from ...expressions.coercion import holds
from ...expressions.typed import Expr
from ...sources.formats.json_arrow import by_arrow
from ...sources.formats.json_reader import json_inference, json_syntax
from ...values import buffers
from ...values.arrow_types import to_arrow_type
from ...values.from_text import TextForms
from ...values.json import from_json, to_json
from ...values.json_conversion import JsonConverter
from ...values.json_syntax import JsonSyntax, TrailingText
from ..registry import builtin
from .arguments import (
    Malformed,
    constant_text,
    for_duckdb,
    from_duckdb,
    options_of,
    schema_of,
    type_of_text,
)

_CONTAINERS = t.StructType, t.ArrayType, t.MapType


def _refuse_intervals(env: Env, kind: t.DataType) -> None:
    if holds(kind, t.AnsiIntervalType, t.CalendarIntervalType):
        env.refuse(f"{env.function} of an interval", "use a string or a number")


def _parsed_name(text: str, schema: str, *_: str) -> str:
    is_map = not schema.endswith(")") and isinstance(type_of_text(schema), t.MapType)
    return "entries" if is_map else f"from_json({text})"


@builtin("from_json", takes=[STRING, None], shown=_parsed_name)
def _from_json(env: Env, text: Expr, schema: Expr, given: Expr | None = None) -> Expr:
    kind, options = schema_of(env, schema), options_of(env, given)
    if not isinstance(kind, _CONTAINERS):
        env.reject(
            "the schema must be a struct, an array or a map",
            "DATATYPE_MISMATCH.INVALID_JSON_SCHEMA",
        )
    if any(key != STRING for key in _key_types(kind)):
        env.reject("a map's keys must be strings", "DATATYPE_MISMATCH.INVALID_JSON_MAP_KEY_TYPE")
    _refuse_intervals(env, kind)
    forms = options.forms(env.zone)
    constants = kind, forms, json_syntax(options), Malformed.of(env, options)
    json_inference(options, forms)  # These options are known, and have no effect here.
    options.refuse_the_rest()
    JsonConverter(kind, forms, keeps_text=False)  # This refuses a pattern that cannot parse.
    return b.kernel(_read, kind, text, constants=constants, nullable=True, takes_arrays=True)


def _key_types(kind: t.DataType) -> list[t.DataType]:
    match kind:
        case t.MapType():
            return [kind.keyType, *_key_types(kind.valueType)]
        case t.ArrayType():
            return _key_types(kind.elementType)
        case t.StructType():
            return [key for field in kind for key in _key_types(field.dataType)]
    return []


def _read(
    kind: t.DataType, forms: TextForms, syntax: JsonSyntax, bad: Malformed, column: pa.ChunkedArray
) -> pa.Array:
    array = from_duckdb(column, STRING)
    texts = array.to_pylist()
    if isinstance(kind, t.StructType) and syntax.non_finite:
        lines = "".join(["{}\n" if text is None else f"{text}\n" for text in texts]).encode()
        fields = by_arrow(lines, kind.fields, forms)
        if fields and len(fields[0]) == len(texts) == lines.count(b"\n"):
            valid = buffers.read_valid(array)
            return for_duckdb(buffers.structs(to_arrow_type(kind), fields, len(texts), valid))
    values = from_json(texts, kind, forms, syntax, fails=bad.fails, corrupt_column=bad.column)
    return for_duckdb(values)


@builtin("to_json", shown="to_json({0})")
def _to_json(env: Env, value: Expr, given: Expr | None = None) -> Expr:
    if not isinstance(value.type, _CONTAINERS):
        env.reject(
            f'"{value.text}" is not a struct, an array or a map',
            "DATATYPE_MISMATCH.INVALID_JSON_SCHEMA",
        )
    _refuse_intervals(env, value.type)
    if any(isinstance(key, (*_CONTAINERS, t.BinaryType)) for key in _key_types(value.type)):
        env.refuse("to_json of a map whose keys are bytes or containers", "cast them to strings")
    options = options_of(env, given)
    options.only("pretty", "false")
    constants = value.type, options.forms(env.zone), not options.flag("ignoreNullFields", True)
    options.refuse_the_rest()
    return b.kernel(_write, STRING, value, constants=constants, nullable=True, takes_arrays=True)


def _write(
    kind: t.DataType, forms: TextForms, keeps_nulls: bool, column: pa.ChunkedArray
) -> pa.Array:
    return to_json(from_duckdb(column, kind), kind, forms, keeps_nulls)


@builtin("schema_of_json", shown="schema_of_json({0})")
def _schema_of_json(env: Env, example: Expr, given: Expr | None = None) -> Expr:
    text = constant_text(env, example, "an example", "DATATYPE_MISMATCH.NON_FOLDABLE_INPUT")
    options = options_of(env, given)
    syntax, inference = json_syntax(options), json_inference(options, options.forms(env.zone))
    options.refuse_the_rest()
    try:
        value = syntax.parse(text)
    except TrailingText as error:
        value = error.value
    except ValueError as error:
        raise SparkRuntimeException(f"the example is not JSON: {error}") from None
    found = inference.type_of([value])
    # Nothing is left of an object with no members, but at the top Spark still names it.
    empty: t.DataType = t.StructType() if isinstance(found, t.StructType) else STRING
    if isinstance(found, t.ArrayType):
        is_of_structs = isinstance(found.elementType, t.StructType)
        empty = t.ArrayType(t.StructType() if is_of_structs else STRING)
    finished = inference.finished(found)
    return b.literal(t.sql_text(empty if finished is None else finished), STRING)
