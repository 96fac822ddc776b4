"""Maps Spark's types to Arrow's, and back."""

from __future__ import annotations

import pyarrow as pa

from ...unsupported import OutOfScope, refusal
from .. import types as t

_TO_ARROW: dict[type[t.DataType], pa.DataType] = {
    t.NullType: pa.null(),
    t.BooleanType: pa.bool_(),
    t.ByteType: pa.int8(),
    t.ShortType: pa.int16(),
    t.IntegerType: pa.int32(),
    t.LongType: pa.int64(),
    t.FloatType: pa.float32(),
    t.DoubleType: pa.float64(),
    t.StringType: pa.string(),
    t.CharType: pa.string(),
    t.VarcharType: pa.string(),
    t.BinaryType: pa.binary(),
    t.DateType: pa.date32(),
    t.TimestampType: pa.timestamp("us", "UTC"),
    t.TimestampNTZType: pa.timestamp("us"),
    t.DayTimeIntervalType: pa.duration("us"),
    # PyArrow cannot make Arrow's interval of months alone, so this is the number of months.
    t.YearMonthIntervalType: pa.int32(),
    t.CalendarIntervalType: pa.month_day_nano_interval(),
}
_ARROW_FORMS: list[tuple[t.DataType, list[pa.DataType]]] = [
    (t.NullType(), [pa.null()]),
    (t.BooleanType(), [pa.bool_()]),
    (t.ByteType(), [pa.int8()]),
    (t.ShortType(), [pa.int16(), pa.uint8()]),
    (t.IntegerType(), [pa.int32(), pa.uint16()]),
    (t.LongType(), [pa.int64(), pa.uint32()]),
    (t.DecimalType(20, 0), [pa.uint64()]),
    (t.FloatType(), [pa.float32(), pa.float16()]),
    (t.DoubleType(), [pa.float64()]),
    (t.StringType(), [pa.string(), pa.large_string(), pa.string_view()]),
    (t.BinaryType(), [pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(1)]),
    (t.DateType(), [pa.date32(), pa.date64()]),
    (t.DayTimeIntervalType(), [pa.duration("us")]),
    (t.CalendarIntervalType(), [pa.month_day_nano_interval()]),
]
_FROM_ARROW = {form.id: kind for kind, forms in _ARROW_FORMS for form in forms}
_MAX_PRECISION = 38


def to_arrow_type(kind: t.DataType) -> pa.DataType:
    """Inner fields are all nullable, so that types that differ only in that have one layout."""
    if (plain := _TO_ARROW.get(type(kind))) is not None:
        return plain
    if isinstance(kind, t.DecimalType):
        return pa.decimal128(kind.precision, kind.scale)
    if isinstance(kind, t.ArrayType):
        return pa.list_(to_arrow_type(kind.elementType))
    if isinstance(kind, t.MapType) and kind.keyType == t.NullType():
        raise OutOfScope(refusal("a column of maps whose keys have no type", "cast it"))
    if isinstance(kind, t.MapType):
        return pa.map_(to_arrow_type(kind.keyType), to_arrow_type(kind.valueType))
    if isinstance(kind, t.StructType):
        return pa.struct([(field.name, to_arrow_type(field.dataType)) for field in kind])
    raise OutOfScope(refusal(f"the type {kind!r}", "use one of those in pyspark.sql.types"))


def to_arrow_schema(schema: t.StructType) -> pa.Schema:
    # Arrow refuses a column of its null type that may not hold nulls.
    return pa.schema(
        pa.field(f.name, to_arrow_type(f.dataType), f.nullable or f.dataType == t.NullType())
        for f in schema
    )


def from_arrow_type(kind: pa.DataType, prefer_ntz: bool = True) -> t.DataType:
    """A timestamp with no zone is `timestamp_ntz` in a file, but an instant in createDataFrame."""
    if (plain := _FROM_ARROW.get(kind.id)) is not None:
        return plain
    if pa.types.is_timestamp(kind):
        return t.TimestampNTZType() if prefer_ntz and kind.tz is None else t.TimestampType()
    if pa.types.is_decimal(kind) and kind.precision <= _MAX_PRECISION:
        return t.DecimalType(kind.precision, kind.scale)
    if pa.types.is_dictionary(kind):
        return from_arrow_type(kind.value_type, prefer_ntz)
    if pa.types.is_map(kind):
        key, value = (from_arrow_type(part, prefer_ntz) for part in (kind.key_type, kind.item_type))
        return t.MapType(key, value, kind.item_field.nullable)
    if is_any_list(kind):
        return t.ArrayType(from_arrow_type(kind.value_type, prefer_ntz), kind.value_field.nullable)
    if pa.types.is_struct(kind):
        return from_arrow_schema(kind, prefer_ntz)
    if isinstance(kind, pa.BaseExtensionType):
        return from_arrow_type(kind.storage_type, prefer_ntz)
    raise OutOfScope(refusal(f"the Arrow type {kind}", "cast it to a string or a number first"))


def from_arrow_schema(schema: pa.Schema | pa.StructType, prefer_ntz: bool = True) -> t.StructType:
    return t.StructType(
        [t.StructField(f.name, from_arrow_type(f.type, prefer_ntz), f.nullable) for f in schema]
    )


def is_any_list(kind: pa.DataType) -> bool:
    tests = pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list
    return any(test(kind) for test in tests)
