"""Finds the schema of a Parquet file, and gives its columns the types that a scan wants."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress

import pyarrow as pa

from ....columnar.arrow_compute import call, cast
from ....errors import InputError
from ....io.formats.parquet.opening import Opener
from ....io.formats.parquet.timestamps import SPARK_SCHEMA
from ....unsupported import OutOfScope
from ... import types as t
from ...errors import AnalysisException
from ...values import buffers
from ...values.arrow_types import from_arrow_schema, from_arrow_type, is_any_list, to_arrow_type


def schema_of(open_parquet: Opener) -> t.StructType:
    file = open_parquet("us")
    if text := (file.metadata.metadata or {}).get(SPARK_SCHEMA):
        # Other tools copy this entry into files with other columns.
        with suppress(ValueError, KeyError, OutOfScope):
            if (schema := t.StructType.fromJson(json.loads(text))).names == file.schema_arrow.names:
                return schema.toNullable()
    nanos = pa.struct(open_parquet("ns").schema_arrow)
    return from_arrow_schema(_with_instants(pa.struct(file.schema_arrow), nanos)).toNullable()


def merged(first: t.DataType, second: t.DataType, fold: Callable[[str], str]) -> t.DataType:
    """Raises `AnalysisException` unless the types are equal, but for the fields of structs."""
    if isinstance(first, t.StructType) and isinstance(second, t.StructType):
        fields = {fold(field.name): field for field in first}
        for field in second:
            known = fields.setdefault(fold(field.name), field)
            kind = merged(known.dataType, field.dataType, fold)
            fields[fold(field.name)] = t.StructField(known.name, kind, True, known.metadata)
        return t.StructType(list(fields.values()))
    if isinstance(first, t.ArrayType) and isinstance(second, t.ArrayType):
        return t.ArrayType(merged(first.elementType, second.elementType, fold))
    if isinstance(first, t.MapType) and isinstance(second, t.MapType):
        key = merged(first.keyType, second.keyType, fold)
        return t.MapType(key, merged(first.valueType, second.valueType, fold))
    if isinstance(first, t.DecimalType) and getattr(second, "scale", None) == first.scale:
        return max(first, second, key=lambda kind: getattr(kind, "precision", 0))
    if first == second or t.NullType() in (first, second):
        return second if first == t.NullType() else first
    raise AnalysisException(
        f"one file has {first.simpleString()} where another has {second.simpleString()}; give a "
        "schema with the wider type, or read the files apart",
        "CANNOT_MERGE_SCHEMAS",
    )


def conformed(array: pa.Array, kind: t.DataType, fold: Callable[[str], str], what: str) -> pa.Array:
    """Widen a column to exactly that type. Fields are found by name, and missing ones are null."""
    wanted = to_arrow_type(kind)
    if array.type == wanted and not pa.types.is_nested(wanted):
        return array
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if pa.types.is_dictionary(array.type):
        array = call("take", array.dictionary, array.indices)
    if array.null_count == len(array):
        return pa.nulls(len(array), wanted)
    valid = buffers.read_valid(array)
    if isinstance(kind, t.StructType) and pa.types.is_struct(array.type):
        found = dict(zip((fold(f.name) for f in array.type), array.flatten(), strict=True))
        nothing = pa.nulls(len(array))
        fields = [conformed(found.get(fold(f.name), nothing), f.dataType, fold, what) for f in kind]
        return buffers.structs(wanted, fields, len(array), valid)
    if isinstance(kind, t.MapType) and pa.types.is_map(array.type):
        entries, offsets = buffers.read_items(array)
        keys = conformed(entries.field(0), kind.keyType, fold, what)
        values = conformed(entries.field(1), kind.valueType, fold, what)
        return buffers.maps(wanted, keys, values, offsets, valid)
    if isinstance(kind, t.ArrayType) and is_any_list(array.type):
        if pa.types.is_fixed_size_list(array.type):
            array = cast(array, pa.list_(array.type.value_type))
        items, offsets = buffers.read_items(array)
        return buffers.lists(wanted, conformed(items, kind.elementType, fold, what), offsets, valid)
    if not _widens(stored := from_arrow_type(array.type), kind):
        raise InputError(
            f"{what} holds {stored.simpleString()}, which cannot be read as {kind.simpleString()}; "
            "give a schema with a type that fits every file, or read the files apart",
            "FAILED_READ_FILE.PARQUET_COLUMN_DATA_TYPE_MISMATCH",
        )
    if pa.types.is_integer(array.type) and pa.types.is_decimal(wanted):
        array = cast(array, pa.decimal128(20, 0))  # Arrow asks for room for any such integer.
    try:
        return cast(array, wanted)
    except pa.ArrowInvalid as error:
        raise InputError(f"{what} cannot be read as {kind.simpleString()}: {error}") from None


def _widens(stored: t.DataType, wanted: t.DataType) -> bool:
    """The cast still fails if it would change a value, such as a time with nanoseconds."""
    if isinstance(stored, t.IntegralType):
        return isinstance(wanted, t.IntegralType | t.DecimalType | t.DoubleType)
    families = (
        t.StringType | t.BinaryType | t.CharType | t.VarcharType,
        t.TimestampType | t.TimestampNTZType,
        t.DecimalType,
    )
    if any(isinstance(stored, family) and isinstance(wanted, family) for family in families):
        return True
    wider = (t.FloatType(), t.DoubleType()), (t.DateType(), t.TimestampNTZType())
    return stored == wanted or (stored, wanted) in wider


def _with_instants(micros: pa.DataType, nanos: pa.DataType) -> pa.DataType:
    """Only INT96 timestamps change with the unit asked for, and they are instants."""
    if micros == nanos:
        return micros
    if not micros.num_fields:
        return pa.timestamp("us", "UTC")
    inner = [
        micros.field(at).with_type(_with_instants(micros.field(at).type, nanos.field(at).type))
        for at in range(micros.num_fields)
    ]
    if pa.types.is_map(micros):
        return pa.map_(*inner[0].type)
    return pa.struct(inner) if pa.types.is_struct(micros) else pa.list_(inner[0])
