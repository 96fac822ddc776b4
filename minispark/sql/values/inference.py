"""Infers the schema of Python rows, by the rules of `createDataFrame`."""

from __future__ import annotations

from array import array
from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import reduce
from typing import Any, cast

from ...unsupported import OutOfScope, refusal
from .. import types as t
from ..errors import PySparkTypeError, PySparkValueError

_NULL = t.NullType()
_ATOMS: dict[type, t.DataType] = {
    type(None): _NULL,
    bool: t.BooleanType(),
    int: t.LongType(),
    float: t.DoubleType(),
    str: t.StringType(),
    bytes: t.BinaryType(),
    bytearray: t.BinaryType(),
    Decimal: t.DecimalType(38, 18),
    date: t.DateType(),
    datetime: t.TimestampType(),
    timedelta: t.DayTimeIntervalType(),
}
_ARRAY_ITEMS: dict[str, t.DataType] = {
    "b": t.ByteType(),
    **dict.fromkeys("hB", t.ShortType()),
    **dict.fromkeys("iH", t.IntegerType()),
    **dict.fromkeys("lI", t.LongType()),
    "f": t.FloatType(),
    "d": t.DoubleType(),
    "u": t.StringType(),
}


def infer_schema(rows: Sequence[Any], names: Sequence[str] | None = None) -> t.StructType:
    """Merge the types of all the rows, as for a list. `names` replace the first fields' names."""
    schemas = map(infer_row, _unlike(_not_empty(rows)))
    return renamed(_determined(reduce(_merge_structs, schemas)), names)


def infer_schema_from_first(
    rows: Sequence[Any], names: Sequence[str] | None = None
) -> t.StructType:
    """Read rows only until each field has a type, as for the first 100 of an RDD."""
    schema = infer_row(_not_empty(rows)[0])
    _not_empty(schema.fields)
    for row in rows[1:]:
        if not t.has_type(schema, t.NullType):
            break
        schema = _merge_structs(schema, infer_row(row))
    return renamed(_determined(schema), names)


def infer_row(row: Any) -> t.StructType:
    items: Iterable[tuple[str, Any]]
    if isinstance(row, tuple | list):
        names = getattr(row, "__fields__", None) or getattr(row, "_fields", None)
        items = zip(names or [f"_{at + 1}" for at in range(len(row))], row, strict=False)
    elif isinstance(row, dict):
        items = sorted(row.items())
    elif hasattr(row, "__dict__"):
        items = sorted(vars(row).items())
    else:
        raise PySparkTypeError(
            f"a row is a tuple, a list, a dict, a Row or an object, not the {type(row).__name__} "
            f"{row!r}; for one column, write each value as (value,) or give its type as the schema",
            "CANNOT_INFER_SCHEMA_FOR_TYPE",
            {"data_type": type(row).__name__},
        )
    return t.StructType([_infer_field(name, value) for name, value in items])


def infer_type(value: Any) -> t.DataType:
    if (atom := _ATOMS.get(type(value))) is not None:
        return atom
    if isinstance(value, dict):
        return t.MapType(_common_type(value), _common_type(value.values()))
    if isinstance(value, list):
        return t.ArrayType(_common_type(value))
    if isinstance(value, array) and value.typecode in _ARRAY_ITEMS:
        return t.ArrayType(_ARRAY_ITEMS[value.typecode], False)
    if isinstance(value, time):
        raise OutOfScope(refusal("the type TIME", "keep such values as strings"))
    if hasattr(value, "__UDT__"):
        what = f"a column of {type(value).__name__}"
        raise OutOfScope(refusal(what, "keep its values in an array or a struct"))
    if isinstance(value, tuple) or hasattr(value, "__dict__"):
        return infer_row(value)
    raise PySparkTypeError(
        f"no type holds a {type(value).__module__}.{type(value).__name__}",
        "UNSUPPORTED_DATA_TYPE",
        {"data_type": type(value).__name__},
    )


def merge_types(first: t.DataType, second: t.DataType, where: str = "") -> t.DataType:
    """Only nulls and strings merge with other types: an int and a float do not."""
    if first is second or second is _NULL:
        return first
    if first is _NULL:
        return second
    if isinstance(first, t.StructType) and isinstance(second, t.StructType):
        return _merge_structs(first, second)
    if isinstance(first, t.ArrayType) and isinstance(second, t.ArrayType):
        return t.ArrayType(merge_types(first.elementType, second.elementType, where))
    if isinstance(first, t.MapType) and isinstance(second, t.MapType):
        key = merge_types(first.keyType, second.keyType, where)
        return t.MapType(key, merge_types(first.valueType, second.valueType, where))
    classes = {type(first), type(second)}
    if len(classes) == 1:
        return first
    if classes == {t.TimestampType, t.TimestampNTZType}:
        return t.TimestampType()
    if t.StringType in classes and all(issubclass(each, t.AtomicType) for each in classes):
        return t.StringType()
    one, other = type(first).__name__, type(second).__name__
    raise PySparkTypeError(
        f"{where or 'a list or a dict'} has both {one} and {other} values; give them one type",
        "CANNOT_MERGE_TYPE",
        {"data_type1": one, "data_type2": other},
    )


def renamed(schema: t.StructType, names: Sequence[str] | None) -> t.StructType:
    if not names:
        return schema
    if len(names) > len(schema):
        raise length_mismatch(len(names), len(schema))
    all_names = [*names, *schema.names[len(names) :]]
    pairs = zip(all_names, schema, strict=True)
    return t.StructType([t.StructField(name, f.dataType, f.nullable) for name, f in pairs])


def length_mismatch(named: int, present: int) -> PySparkValueError:
    return PySparkValueError(
        f"the schema has {named} columns, but the data has {present}",
        "AXIS_LENGTH_MISMATCH",
        {"expected_length": str(named), "actual_length": str(present)},
    )


def _infer_field(name: str, value: Any) -> t.StructField:
    try:
        return t.StructField(name, infer_type(value))
    except TypeError as error:
        raise PySparkTypeError(
            f"the field `{name}` has no type: {error.args[0]}",
            "CANNOT_INFER_TYPE_FOR_FIELD",
            {"field_name": name},
        ) from None


def _common_type(values: Iterable[Any]) -> t.DataType:
    return reduce(merge_types, map(infer_type, values), cast(t.DataType, _NULL))


def _merge_structs(first: t.StructType, second: t.StructType) -> t.StructType:
    if first.names == second.names:
        others = [field.dataType for field in second]
        added = []
    else:
        by_name = {field.name: field.dataType for field in second}
        others = [by_name.get(name, _NULL) for name in first.names]
        added = [field for field in second if field.name not in first.names]
    merged = [
        t.StructField(field.name, merge_types(field.dataType, other, f"the field `{field.name}`"))
        for field, other in zip(first, others, strict=True)
    ]
    return t.StructType(merged + added)


def _unlike(rows: Iterable[Any]) -> Iterator[Any]:
    """Skip each row of plain values whose classes an earlier row had: it can add nothing."""
    seen: set[Hashable] = set()
    for row in rows:
        shape: Hashable
        if isinstance(row, tuple | list):
            classes = tuple(map(type, row))
            shape = type(row), classes
        elif isinstance(row, dict):
            classes = tuple(map(type, row.values()))
            shape = tuple(row), classes
        else:
            yield row
            continue
        if shape not in seen:
            if all(each in _ATOMS for each in classes):
                seen.add(shape)
            yield row


def _not_empty(items: Sequence[Any]) -> Sequence[Any]:
    if not items:
        raise PySparkValueError(
            "there is no data to infer a schema from; give one with types, such as 'id int'",
            "CANNOT_INFER_EMPTY_SCHEMA",
        )
    return items


def _determined(schema: t.StructType) -> t.StructType:
    for field in schema:
        if t.has_type(field.dataType, t.NullType):
            raise PySparkValueError(
                f"the type of the field `{field.name}` cannot be told from nulls and empty "
                "collections; give a schema with types, such as 'id int'",
                "CANNOT_DETERMINE_TYPE",
            )
    return schema
