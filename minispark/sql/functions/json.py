"""Functions of JSON and CSV in a column of text. `options` are those of the readers and writers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..column import Column
from ..errors import PySparkTypeError, PySparkValueError
from ..types import DataType
from ._calls import ColumnOrName, call, constant, unary

_Options = Mapping[str, Any] | None

json_array_length, json_object_keys = map(unary, ("json_array_length", "json_object_keys"))


def _as_map(options: _Options) -> Column | None:
    texts = [
        str(part).lower() if isinstance(part, bool) else str(part)
        for option in (options or {}).items()
        if option[1] is not None
        for part in option
    ]
    return call("map", *map(constant, texts)) if texts else None


def _text(value: Column | str, argument: str) -> Column | None:
    if not isinstance(value, Column | str):
        raise PySparkTypeError(
            f"Argument `{argument}` should be a Column or str, got {type(value).__name__}.",
            "NOT_COLUMN_OR_STR",
        )
    return constant(value)


def get_json_object(col: ColumnOrName, path: str) -> Column:
    """Take the part at a path such as `$.items[0].name`, as text."""
    return call("get_json_object", col, constant(path))


def json_tuple(col: ColumnOrName, *fields: str) -> Column:
    """Make a column of text for each of an object's members that `fields` names."""
    if not fields:
        raise PySparkValueError("json_tuple needs at least one field.", "CANNOT_BE_EMPTY")
    return call("json_tuple", col, *map(constant, fields))


def from_json(
    col: ColumnOrName, schema: DataType | Column | str, options: _Options = None
) -> Column:
    """Read a struct, an array or a map. What does not fit is null, unless the mode is FAILFAST."""
    written = schema.json() if isinstance(schema, DataType) else schema
    return call("from_json", col, _text(written, "schema"), _as_map(options))


def to_json(col: ColumnOrName, options: _Options = None) -> Column:
    return call("to_json", col, _as_map(options))


def schema_of_json(json: Column | str, options: _Options = None) -> Column:
    """Infer a schema, as DDL, from one constant example."""
    return call("schema_of_json", _text(json, "json"), _as_map(options))


def from_csv(col: ColumnOrName, schema: Column | str, options: _Options = None) -> Column:
    """Read a line as a struct. What does not fit is null, unless the mode is FAILFAST."""
    return call("from_csv", col, _text(schema, "schema"), _as_map(options))


def to_csv(col: ColumnOrName, options: _Options = None) -> Column:
    return call("to_csv", col, _as_map(options))


def schema_of_csv(csv: Column | str, options: _Options = None) -> Column:
    """Infer a schema, as DDL, from one constant line."""
    return call("schema_of_csv", _text(csv, "csv"), _as_map(options))
