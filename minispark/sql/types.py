"""The types of columns, as in `pyspark.sql.types`."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from typing import Any, ClassVar, Self, overload

from ..row import Row
from ..unsupported import OutOfScope, refusal
from .errors import (
    ParseException,
    PySparkIndexError,
    PySparkKeyError,
    PySparkRuntimeError,
    PySparkTypeError,
    PySparkValueError,
)

__all__ = [
    "ArrayType",
    "BinaryType",
    "BooleanType",
    "ByteType",
    "CalendarIntervalType",
    "CharType",
    "DataType",
    "DateType",
    "DayTimeIntervalType",
    "DecimalType",
    "DoubleType",
    "FloatType",
    "IntegerType",
    "LongType",
    "MapType",
    "NullType",
    "Row",
    "ShortType",
    "StringType",
    "StructField",
    "StructType",
    "TimestampNTZType",
    "TimestampType",
    "VarcharType",
    "YearMonthIntervalType",
]

_EVERY_LEVEL = 2**31 - 1
_ESCAPES = str.maketrans(
    {"\n": r"\n", "\r": r"\r", "\t": r"\t", "\f": r"\f", "\b": r"\b", "\v": r"\v", "\a": r"\a"}
)


class DataType:
    """The base of all types. Two are equal if their classes and their parameters are."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, type(self)) and vars(self) == vars(other))

    def __hash__(self) -> int:
        return hash(repr(self))

    @classmethod
    def typeName(cls) -> str:
        return cls.__name__.removesuffix("Type").lower()

    def simpleString(self) -> str:
        """Return the type as `df.dtypes` spells it."""
        return self.typeName()

    def jsonValue(self) -> str | dict[str, Any]:
        return self.typeName()

    def needConversion(self) -> bool:
        """Tell whether Spark keeps the values in another form than Python's, as it does dates."""
        if isinstance(self, StructField):
            return self.dataType.needConversion()
        parts = (vars(self).get(name) for name in ("elementType", "keyType", "valueType"))
        is_own = isinstance(
            self, DatetimeType | AnsiIntervalType | StructType | CalendarIntervalType
        )
        return is_own or any(part.needConversion() for part in parts if part is not None)

    def json(self) -> str:
        import json

        return json.dumps(self.jsonValue(), separators=(",", ":"), sort_keys=True)

    @classmethod
    def fromDDL(cls, ddl: str) -> DataType:
        """Parse a type, such as `array<int>`, or a list of columns, such as `a int, b string`."""
        # The parser is built on this module, so it cannot be imported at the top.
        parsed: DataType = import_module(".ddl", __package__).parse_type(ddl)
        return parsed


class _Singleton(DataType):
    """A type with no parameters has one instance, so `is` compares it too."""

    _instance: ClassVar[Any]

    def __new__(cls) -> Self:
        if "_instance" not in vars(cls):
            cls._instance = super().__new__(cls)
        return cls._instance  # type: ignore[no-any-return]


class _Parameterised(DataType):
    """JSON and `printSchema` spell such a type with its parameters."""

    def jsonValue(self) -> str:
        return self.simpleString()


class NullType(_Singleton):
    """The type of a column that holds only nulls."""

    @classmethod
    def typeName(cls) -> str:
        return "void"


class AtomicType(DataType):
    """A type whose values hold no other values."""


class NumericType(AtomicType):
    pass


class IntegralType(NumericType, _Singleton):
    pass


class FractionalType(NumericType):
    pass


class DatetimeType(AtomicType):
    pass


class BooleanType(AtomicType, _Singleton):
    pass


class ByteType(IntegralType):
    """Signed integers of 8 bits."""

    def simpleString(self) -> str:
        return "tinyint"


class ShortType(IntegralType):
    """Signed integers of 16 bits."""

    def simpleString(self) -> str:
        return "smallint"


class IntegerType(IntegralType):
    """Signed integers of 32 bits."""

    def simpleString(self) -> str:
        return "int"


class LongType(IntegralType):
    """Signed integers of 64 bits."""

    def simpleString(self) -> str:
        return "bigint"


class FloatType(FractionalType, _Singleton):
    """Floating-point numbers of 32 bits."""


class DoubleType(FractionalType, _Singleton):
    """Floating-point numbers of 64 bits."""


class DecimalType(FractionalType, _Parameterised):
    """Exact numbers of `precision` digits, of which `scale` follow the point."""

    hasPrecisionInfo = True

    def __init__(self, precision: int = 10, scale: int = 0) -> None:
        self.precision = precision
        self.scale = scale

    def __repr__(self) -> str:
        return f"DecimalType({self.precision},{self.scale})"

    def simpleString(self) -> str:
        return f"decimal({self.precision},{self.scale})"


class StringType(AtomicType):
    """Text, ordered by its UTF-8 bytes."""

    collation = "UTF8_BINARY"

    def __init__(self, collation: str = "UTF8_BINARY") -> None:
        if collation.upper() != self.collation:
            advice = "strings compare by their bytes. Compare lower(column) to ignore case"
            raise OutOfScope(refusal(f"the collation {collation}", advice))

    def isUTF8BinaryCollation(self) -> bool:
        return True


class _BoundedText(AtomicType, _Parameterised):
    def __init__(self, length: int) -> None:
        self.length = length

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.length})"

    def simpleString(self) -> str:
        return f"{self.typeName()}({self.length})"


class CharType(_BoundedText):
    """Text of exactly `length` characters."""


class VarcharType(_BoundedText):
    """Text of at most `length` characters."""


class BinaryType(AtomicType, _Singleton):
    pass


class DateType(DatetimeType, _Singleton):
    pass


class TimestampType(DatetimeType, _Singleton):
    """Instants, to the microsecond."""


class TimestampNTZType(DatetimeType, _Singleton):
    """Dates with a time of day, in no time zone."""

    @classmethod
    def typeName(cls) -> str:
        return "timestamp_ntz"


class AnsiIntervalType(AtomicType, _Parameterised):
    """A length of time, written in the units from `startField` to `endField`."""

    UNITS: ClassVar[tuple[str, ...]]

    def __init__(self, startField: int | None = None, endField: int | None = None) -> None:
        fields = range(len(self.UNITS))
        if startField is None and endField is None:
            startField, endField = fields[0], fields[-1]
        elif endField is None:
            endField = startField
        if startField is None or endField is None or not {startField, endField} <= set(fields):
            raise PySparkRuntimeError(
                f"there is no interval from field {startField} to field {endField}",
                "INVALID_INTERVAL_CASTING",
            )
        self.startField: int = startField
        self.endField: int = endField

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.startField}, {self.endField})"

    def simpleString(self) -> str:
        start, end = self.UNITS[self.startField], self.UNITS[self.endField]
        return f"interval {start}" if start == end else f"interval {start} to {end}"


class DayTimeIntervalType(AnsiIntervalType):
    UNITS = ("day", "hour", "minute", "second")
    DAY, HOUR, MINUTE, SECOND = range(4)


class YearMonthIntervalType(AnsiIntervalType):
    UNITS = ("year", "month")
    YEAR, MONTH = range(2)


class CalendarIntervalType(_Singleton):
    """Months, days and microseconds, kept apart."""

    @classmethod
    def typeName(cls) -> str:
        return "interval"


class ArrayType(DataType):
    def __init__(self, elementType: DataType, containsNull: bool = True) -> None:
        self.elementType = _checked("elementType", elementType)
        self.containsNull = containsNull

    def __repr__(self) -> str:
        return f"ArrayType({self.elementType!r}, {self.containsNull})"

    def simpleString(self) -> str:
        return f"array<{self.elementType.simpleString()}>"

    def jsonValue(self) -> dict[str, Any]:
        element = self.elementType.jsonValue()
        return {"type": "array", "elementType": element, "containsNull": self.containsNull}

    @classmethod
    def fromJson(cls, json: dict[str, Any]) -> ArrayType:
        return ArrayType(type_from_json(json["elementType"]), json["containsNull"])

    def toNullable(self) -> ArrayType:
        return ArrayType(as_nullable(self.elementType))


class MapType(DataType):
    def __init__(
        self, keyType: DataType, valueType: DataType, valueContainsNull: bool = True
    ) -> None:
        self.keyType = _checked("keyType", keyType)
        self.valueType = _checked("valueType", valueType)
        self.valueContainsNull = valueContainsNull

    def __repr__(self) -> str:
        return f"MapType({self.keyType!r}, {self.valueType!r}, {self.valueContainsNull})"

    def simpleString(self) -> str:
        return f"map<{self.keyType.simpleString()},{self.valueType.simpleString()}>"

    def jsonValue(self) -> dict[str, Any]:
        return {
            "type": "map",
            "keyType": self.keyType.jsonValue(),
            "valueType": self.valueType.jsonValue(),
            "valueContainsNull": self.valueContainsNull,
        }

    @classmethod
    def fromJson(cls, json: dict[str, Any]) -> MapType:
        key, value = type_from_json(json["keyType"]), type_from_json(json["valueType"])
        return MapType(key, value, json["valueContainsNull"])

    def toNullable(self) -> MapType:
        return MapType(as_nullable(self.keyType), as_nullable(self.valueType))


class StructField(DataType):
    """A column of a schema, or a field of a struct."""

    def __init__(
        self,
        name: str,
        dataType: DataType,
        nullable: bool = True,
        metadata: dict[str, Any] | None = None,
    ) -> None:
        self.dataType = _checked("dataType", dataType)
        if not isinstance(name, str):
            raise AssertionError(f"the name of a field must be a string, not {name!r}")
        self.name = name
        self.nullable = nullable
        self.metadata = metadata or {}

    def __repr__(self) -> str:
        return f"StructField('{self.name}', {self.dataType!r}, {self.nullable})"

    @classmethod
    def typeName(cls) -> str:
        raise PySparkTypeError(
            "a field has no type name; use field.dataType.typeName()", "INVALID_TYPENAME_CALL"
        )

    def simpleString(self) -> str:
        return f"{self.name}:{self.dataType.simpleString()}"

    def jsonValue(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "type": self.dataType.jsonValue(),
            "nullable": self.nullable,
            "metadata": self.metadata,
        }

    @classmethod
    def fromJson(cls, json: dict[str, Any]) -> StructField:
        metadata = json.get("metadata") or {}
        for collation in metadata.get("__COLLATIONS", {}).values():
            StringType(collation.rpartition(".")[2])  # Refuses any but the default.
        kind = type_from_json(json["type"])
        return StructField(json["name"], kind, json.get("nullable", True), metadata)


class StructType(DataType):
    """A list of fields: the schema of a DataFrame, or the type of a nested Row."""

    def __init__(self, fields: list[StructField] | None = None) -> None:
        self.fields = fields if isinstance(fields, list) and fields else list(fields or ())
        for field in self.fields:
            if not isinstance(field, StructField):
                raise AssertionError(f"a StructType is made of StructFields, not of {field!r}")
        self.names = [field.name for field in self.fields]

    def add(
        self,
        field: str | StructField,
        data_type: str | DataType | None = None,
        nullable: bool = True,
        metadata: dict[str, Any] | None = None,
    ) -> Self:
        """Append a field to this schema, and return the schema."""
        if not isinstance(field, StructField):
            if data_type is None:
                raise PySparkValueError(f"give a type for the field {field!r}", "ARGUMENT_REQUIRED")
            kind = type_from_json(data_type) if isinstance(data_type, str) else data_type
            field = StructField(field, kind, nullable, metadata)
        self.fields.append(field)
        self.names.append(field.name)
        return self

    def __iter__(self) -> Iterator[StructField]:
        return iter(self.fields)

    def __len__(self) -> int:
        return len(self.fields)

    @overload
    def __getitem__(self, key: str | int) -> StructField: ...
    @overload
    def __getitem__(self, key: slice) -> StructType: ...
    def __getitem__(self, key: str | int | slice) -> StructField | StructType:
        if isinstance(key, slice):
            return StructType(self.fields[key])
        if isinstance(key, str):
            for field in self.fields:
                if field.name == key:
                    return field
            raise PySparkKeyError(
                f"there is no field {key!r}; the fields are {self.names}", "KEY_NOT_EXISTS"
            )
        if not isinstance(key, int):
            raise PySparkTypeError(
                f"a field is chosen by name, position or slice, not by {key!r}", "NOT_EXPECTED_TYPE"
            )
        if not -len(self) <= key < len(self):
            raise PySparkIndexError(
                f"there is no field {key} among {len(self)}", "INDEX_OUT_OF_RANGE"
            )
        return self.fields[key]

    def __repr__(self) -> str:
        return f"StructType({self.fields!r})"

    def fieldNames(self) -> list[str]:
        return list(self.names)

    def simpleString(self) -> str:
        return f"struct<{','.join(field.simpleString() for field in self)}>"

    def jsonValue(self) -> dict[str, Any]:
        return {"type": "struct", "fields": [field.jsonValue() for field in self]}

    @classmethod
    def fromJson(cls, json: dict[str, Any]) -> StructType:
        return StructType([StructField.fromJson(field) for field in json["fields"]])

    def toNullable(self) -> StructType:
        """Return a copy in which everything, at every depth, may be null."""
        return StructType(
            [StructField(f.name, as_nullable(f.dataType), True, f.metadata) for f in self]
        )

    def toDDL(self) -> str:
        return ",".join(_field_sql(field, " ") for field in self)

    def treeString(self, maxDepth: int = _EVERY_LEVEL) -> str:
        """Return what `printSchema` prints."""
        return "root\n" + "".join(_tree(self, " |", maxDepth if maxDepth > 0 else _EVERY_LEVEL))


_BY_JSON_NAME: dict[str, type[DataType]] = {
    kind.typeName(): kind
    for kind in (
        NullType, BooleanType, ByteType, ShortType, IntegerType, LongType, FloatType, DoubleType,
        DecimalType, StringType, BinaryType, DateType, TimestampType, TimestampNTZType,
        CalendarIntervalType,
    )
}  # fmt: skip


def type_from_json(value: str | dict[str, Any]) -> DataType:
    """Return the type whose `jsonValue()` this is."""
    if isinstance(value, dict):
        for nested in ArrayType, MapType, StructType:
            if value["type"] == nested.typeName():
                return nested.fromJson(value)
        if value["type"] == "udt":
            raise OutOfScope(refusal("a user-defined type", "use a struct or an array"))
        raise PySparkValueError(f"there is no type {value['type']!r}", "UNSUPPORTED_DATA_TYPE")
    if value in _BY_JSON_NAME:
        return _BY_JSON_NAME[value]()
    if value.startswith(("decimal(", "char(", "varchar(", "interval ", "string ", "time(")):
        try:
            return DataType.fromDDL(value)
        except ParseException:
            pass
    raise PySparkValueError(
        f"{value!r} is not a type's name in JSON; those are {', '.join(_BY_JSON_NAME)}",
        "CANNOT_PARSE_DATATYPE",
    )


def as_nullable(kind: DataType) -> DataType:
    return kind.toNullable() if isinstance(kind, ArrayType | MapType | StructType) else kind


def has_type(kind: DataType, wanted: type[DataType]) -> bool:
    """Tell whether the type, or any type inside it, is of that class."""
    if isinstance(kind, wanted):
        return True
    if isinstance(kind, ArrayType):
        return has_type(kind.elementType, wanted)
    if isinstance(kind, MapType):
        return has_type(kind.keyType, wanted) or has_type(kind.valueType, wanted)
    return isinstance(kind, StructType) and any(has_type(f.dataType, wanted) for f in kind)


def sql_text(kind: DataType) -> str:
    """Return the type as Spark writes it in DDL, in the names of casts and in errors."""
    if isinstance(kind, ArrayType):
        return f"ARRAY<{sql_text(kind.elementType)}>"
    if isinstance(kind, MapType):
        return f"MAP<{sql_text(kind.keyType)}, {sql_text(kind.valueType)}>"
    if isinstance(kind, StructType):
        return f"STRUCT<{', '.join(_field_sql(field, ': ') for field in kind)}>"
    return kind.simpleString().upper()


def quote_if_needed(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else f"`{name.replace('`', '``')}`"


def escape_controls(text: str) -> str:
    """Spell out the characters that would break a line of a printed tree or table."""
    return text.translate(_ESCAPES)


def _field_sql(field: StructField, separator: str) -> str:
    text = quote_if_needed(field.name) + separator + sql_text(field.dataType)
    if not field.nullable:
        text += " NOT NULL"
    if "comment" in field.metadata:
        comment = str(field.metadata["comment"]).replace("'", r"\'")
        text += f" COMMENT '{comment}'"
    return text


def _tree(kind: DataType, prefix: str, depth: int) -> Iterator[str]:
    children: list[tuple[str, DataType, str]] = []
    if isinstance(kind, StructType):
        children = [(f.name, f.dataType, f" (nullable = {f.nullable})") for f in kind]
    elif isinstance(kind, ArrayType):
        children = [("element", kind.elementType, f" (containsNull = {kind.containsNull})")]
    elif isinstance(kind, MapType):
        nulls = f" (valueContainsNull = {kind.valueContainsNull})"
        children = [("key", kind.keyType, ""), ("value", kind.valueType, nulls)]
    for name, child, note in children if depth > 0 else ():
        spelled = child.simpleString() if isinstance(child, _Parameterised) else child.typeName()
        note = note.replace("True", "true").replace("False", "false")
        yield f"{prefix}-- {escape_controls(name)}: {spelled}{note}\n"
        yield from _tree(child, f"{prefix}    |", depth - 1)


def _checked(parameter: str, kind: DataType) -> DataType:
    if not isinstance(kind, DataType):
        # PySpark asserts this, and tests of schemas expect its AssertionError.
        raise AssertionError(f"{parameter} must be a type such as StringType(), not {kind!r}")
    return kind
