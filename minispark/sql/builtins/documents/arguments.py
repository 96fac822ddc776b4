"""Reads the schemas and the options of the functions that share the readers' code."""

from __future__ import annotations

import json
from dataclasses import dataclass

import pyarrow as pa

from ... import types as t
from ...ddl import parse_type
from ...expressions.build import STRING, Env
from ...expressions.coercion import without_lengths
from ...expressions.typed import Expr, Literal
from ...runtime.batches import batch_of, relabelled, retyped, without_zone
from ...sources.options import Options
from ...values.arrow_types import to_arrow_type
from ..registry import constant


def constant_text(env: Env, value: Expr, what: str, condition: str) -> str:
    if value.type != STRING or value.references or constant(env, value, what) is None:
        env.reject(f"{what} must be a constant string", condition)
    return str(constant(env, value, what))


def type_of_text(text: str) -> t.DataType:
    """A schema is written as DDL or as JSON."""
    return t.type_from_json(json.loads(text)) if text.lstrip()[:1] == "{" else parse_type(text)


def schema_of(env: Env, schema: Expr) -> t.DataType:
    text = constant_text(env, schema, "a schema", "INVALID_SCHEMA.NON_STRING_LITERAL")
    kind = t.as_nullable(without_lengths(type_of_text(text)))
    if kind == t.StructType():
        env.refuse("a struct with no fields", "give the schema a field")
    return kind


def options_of(env: Env, mapping: Expr | None) -> Options:
    """Take the options from a call of `map`, whose arguments are its keys and its values."""
    if mapping is None:
        return Options.of({}, env.function)
    arrays = mapping.args if isinstance(mapping.type, t.MapType) else ()
    parts = [part for array in arrays for part in array.args]
    if len(arrays) != 2 or not all(isinstance(p, Literal) and p.type == STRING for p in parts):
        env.reject(
            "the options must be a map of literal strings", "INVALID_OPTIONS.NON_MAP_FUNCTION"
        )
    keys, values = ([constant(env, part, "an option") for part in array.args] for array in arrays)
    return Options.of(dict(zip(keys, values, strict=True)), env.function)


@dataclass(frozen=True)
class Malformed:
    """What becomes of a text that does not fit its schema."""

    fails: bool
    column: str

    @classmethod
    def of(cls, env: Env, options: Options) -> Malformed:
        mode = options.text("mode", default="PERMISSIVE").upper()
        if mode == "DROPMALFORMED":
            env.reject("the mode must be PERMISSIVE or FAILFAST", "PARSE_MODE_UNSUPPORTED")
        column = options.text("columnNameOfCorruptRecord", default="_corrupt_record")
        return cls(mode == "FAILFAST", column)


def from_duckdb(values: pa.ChunkedArray, kind: t.DataType) -> pa.Array:
    """View a kernel's argument under the Arrow type that the readers and the writers use."""
    return _viewed(pa.concat_arrays(values.chunks), to_arrow_type(t.as_nullable(kind)))


def for_duckdb(values: pa.Array) -> pa.Array:
    return _viewed(values, retyped(values.type, without_zone, by_position=True))


def _viewed(values: pa.Array, kind: pa.DataType) -> pa.Array:
    return relabelled(batch_of([values], len(values)), pa.schema([("0", kind)])).column(0)
