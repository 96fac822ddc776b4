"""Parses types and schemas in Spark's DDL, such as `id int not null, tags array<string>`."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from ..unsupported import OutOfScope, refusal
from . import types as t
from .errors import ArithmeticException, ParseException

T = TypeVar("T")

MAX_PRECISION = 38
_TOKEN = re.compile(
    r"""\s+ | --[^\n]* | /\*.*?\*/
    | ( \w+ | `(?:[^`]|``)*` | '(?:[^'\\]|\\.|'')*' | "(?:[^"\\]|\\.|"")*" | . )""",
    re.X | re.S,
)
_PLAIN: dict[str, type[t.DataType]] = {
    "void": t.NullType,
    "boolean": t.BooleanType,
    "tinyint": t.ByteType,
    "byte": t.ByteType,
    "smallint": t.ShortType,
    "short": t.ShortType,
    "int": t.IntegerType,
    "integer": t.IntegerType,
    "bigint": t.LongType,
    "long": t.LongType,
    "float": t.FloatType,
    "real": t.FloatType,
    "double": t.DoubleType,
    "binary": t.BinaryType,
    "date": t.DateType,
    "timestamp_ltz": t.TimestampType,
    "timestamp_ntz": t.TimestampNTZType,
}
_NOT_BUILT = ("time", "variant", "geometry", "geography")
_UNESCAPED = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "0": "\0"}


def parse_type(text: str) -> t.DataType:
    """Parse one type, or else a list of columns, which gives a struct."""
    alone = _Parser(text)
    if not alone.peek():
        return t.StructType()
    try:
        return alone.whole(alone.data_type)
    except ParseException:
        listed = _Parser(text)
        try:
            return listed.whole(listed.columns)
        except ParseException:
            # The reading that got further is the one that the writer meant.
            if listed.position + bool(listed.peek()) > alone.position:
                raise
        raise
    except OutOfScope:
        if alone.position > 1 or alone.peek() in ("", "("):
            raise
    # The first column has the name of a type, as in `time string`.
    listed = _Parser(text)
    return listed.whole(listed.columns)


def parse_schema(text: str) -> t.StructType:
    """Parse a list of columns, or `struct<...>`."""
    parsed = parse_type(text)
    if not isinstance(parsed, t.StructType):
        raise ParseException(
            f"{text!r} is a type, not a schema; name each column, as in 'id int, name string'",
            "PARSE_SYNTAX_ERROR",
        )
    return parsed


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = [token for token in _TOKEN.findall(text) if token]
        self.position = 0

    def whole(self, rule: Callable[[], T]) -> T:
        parsed = rule()
        if self.peek():
            self._fail("the end")
        return parsed

    def columns(self) -> t.StructType:
        fields = [self._field()]
        while self._accept(","):
            fields.append(self._field())
        return t.StructType(fields)

    def data_type(self) -> t.DataType:
        name = self._name("a type").lower()
        if name in _PLAIN:
            return _PLAIN[name]()
        match name:
            case "string":
                collated = self._accept("collate")
                return t.StringType(self._name("a collation")) if collated else t.StringType()
            case "timestamp":
                return self._timestamp()
            case "decimal" | "dec" | "numeric":
                return self._decimal()
            case "char" | "character" | "varchar":
                return self._bounded_text(name)
            case "interval":
                return self._interval()
            case "array" | "map" | "struct":
                return self._nested(name)
        if name in _NOT_BUILT:
            raise OutOfScope(refusal(f"the type {name.upper()}", "keep such values as strings"))
        raise ParseException(
            f'there is no type "{name.upper()}", in {self._text!r}', "UNSUPPORTED_DATATYPE"
        )

    def peek(self) -> str:
        return self._tokens[self.position] if self.position < len(self._tokens) else ""

    def _field(self) -> t.StructField:
        name = self._name("the name of a field")
        self._accept(":")
        kind = self.data_type()
        nullable = not self._accept("not")
        if not nullable:
            self._expect("null")
        metadata: dict[str, Any] = {"comment": self._string()} if self._accept("comment") else {}
        return t.StructField(name, kind, nullable, metadata)

    def _nested(self, name: str) -> t.DataType:
        if not self._accept("<"):
            raise ParseException(
                f"{name.upper()} needs the types of its contents between < and >, in "
                f"{self._text!r}",
                f"INCOMPLETE_TYPE_DEFINITION.{name.upper()}",
            )
        nested: t.DataType
        if name == "array":
            nested = t.ArrayType(self.data_type())
        elif name == "map":
            key = self.data_type()
            self._expect(",")
            nested = t.MapType(key, self.data_type())
        else:
            nested = t.StructType() if self.peek() == ">" else self.columns()
        self._expect(">")
        return nested

    def _timestamp(self) -> t.DataType:
        if not self._accept("without"):
            return t.TimestampType()
        self._expect("time")
        self._expect("zone")
        return t.TimestampNTZType()

    def _decimal(self) -> t.DecimalType:
        if not self._accept("("):
            return t.DecimalType()
        precision = self._integer()
        scale = self._integer() if self._accept(",") else 0
        self._expect(")")
        if precision > MAX_PRECISION:
            raise ArithmeticException(
                f"a decimal has at most {MAX_PRECISION} digits, not {precision}",
                "DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION",
            )
        if scale > precision:
            raise ParseException(
                f"a decimal of {precision} digits cannot have a scale of {scale}",
                "DECIMAL_SCALE_EXCEEDS_PRECISION",
            )
        return t.DecimalType(precision, scale)

    def _bounded_text(self, name: str) -> t.DataType:
        if not self._accept("("):
            raise ParseException(
                f"{name.upper()} needs a length, as in {name.upper()}(10)", "DATATYPE_MISSING_SIZE"
            )
        length = self._integer()
        self._expect(")")
        return t.VarcharType(length) if name == "varchar" else t.CharType(length)

    def _interval(self) -> t.DataType:
        for kind in t.YearMonthIntervalType, t.DayTimeIntervalType:
            for start, unit in enumerate(kind.UNITS):
                if not self._accept(unit):
                    continue
                if not self._accept("to"):
                    return kind(start)
                for end in range(start + 1, len(kind.UNITS)):
                    if self._accept(kind.UNITS[end]):
                        return kind(start, end)
                self._fail(f"a unit smaller than {unit}")
        return t.CalendarIntervalType()

    def _name(self, wanted: str) -> str:
        token = self.peek()
        if len(token) > 1 and token[0] == "`":
            self.position += 1
            return token[1:-1].replace("``", "`")
        if not re.fullmatch(r"\w+", token) or token.isdecimal():
            self._fail(wanted)
        self.position += 1
        if not token.isascii():
            raise ParseException(
                f"write the name {token} between back quotes", "INVALID_IDENTIFIER"
            )
        return token

    def _integer(self) -> int:
        token = self.peek()
        if not token.isdecimal():
            self._fail("a number")
        self.position += 1
        return int(token)

    def _string(self) -> str:
        token = self.peek()
        if len(token) < 2 or token[0] not in "'\"":
            self._fail("a quoted string")
        self.position += 1
        return re.sub(
            rf"\\(.)|{token[0]}({token[0]})",
            lambda match: match[2] or _UNESCAPED.get(match[1], match[1]),
            token[1:-1],
        )

    def _accept(self, word: str) -> bool:
        found = self.peek().lower() == word
        self.position += found
        return found

    def _expect(self, word: str) -> None:
        if not self._accept(word):
            self._fail(repr(word))

    def _fail(self, wanted: str) -> NoReturn:
        found = repr(self.peek()) if self.peek() else "the end"
        raise ParseException(
            f"expected {wanted} but found {found}, in {self._text!r}", "PARSE_SYNTAX_ERROR"
        )
