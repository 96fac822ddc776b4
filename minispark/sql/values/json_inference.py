"""Infers Spark's types from parsed JSON."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce
from itertools import chain
from typing import Any

from .. import types as t
from .from_text import TextForms, text_parser
from .json_syntax import Number

_MOST_DIGITS = 38
_NULL, _STRING, _LONG, _DOUBLE = t.NullType(), t.StringType(), t.LongType(), t.DoubleType()


@dataclass(frozen=True)
class JsonInference:
    primitives_as_strings: bool = False
    prefers_decimals: bool = False
    drops_null_fields: bool = False
    timestamps: TextForms | None = None
    """If set, strings in this form are timestamps."""

    def type_of(self, values: Sequence[Any]) -> t.DataType:
        """Return a type that may still hold `NullType`s, to be `merged` and then `finished`."""
        classes = set(map(type, values)) - {type(None)}
        if len(classes) == 1 and None not in values:
            return self._type_of_class(classes.pop(), values)
        return merged(self._type_of_class(c, [v for v in values if type(v) is c]) for c in classes)

    def finished(self, kind: t.DataType) -> t.DataType | None:
        """Sort the fields, and make strings of the unknown. None stands for nothing at all."""
        if isinstance(kind, t.StructType):
            fields = ((field.name, self.finished(field.dataType)) for field in kind)
            kept = [t.StructField(name, inner) for name, inner in fields if inner is not None]
            kept.sort(key=lambda field: field.name.encode("utf-16-be", "replace"))
            return t.StructType(kept) if kept else None
        if isinstance(kind, t.ArrayType):
            element = self.finished(kind.elementType)
            return None if element is None else t.ArrayType(element)
        return kind if kind != _NULL else None if self.drops_null_fields else _STRING

    def _type_of_class(self, cls: type, values: Sequence[Any]) -> t.DataType:
        if cls is dict:
            columns = defaultdict(list)
            for record in values:
                for name, value in record.items():
                    columns[name].append(value)
            return t.StructType([t.StructField(n, self.type_of(c)) for n, c in columns.items()])
        if cls is list:
            return t.ArrayType(self.type_of(list(chain.from_iterable(values))))
        if cls is str:
            return self._type_of_strings(values)
        if self.primitives_as_strings:
            return _STRING
        if cls is Number:
            return merged(map(_decimal, set(values))) if self.prefers_decimals else _DOUBLE
        if cls is bool:
            return t.BooleanType()
        if min(values) >= -(2**63) and max(values) < 2**63:
            return _LONG
        return merged(_LONG if -(2**63) <= v < 2**63 else _decimal(v) for v in set(values))

    def _type_of_strings(self, texts: Sequence[str]) -> t.DataType:
        if not any(texts):  # Spark lets an empty string stand for a missing value of any type.
            return _NULL
        if self.timestamps:
            parse = text_parser(t.TimestampType(), self.timestamps)
            if all(parse(text) is not None for text in texts if text):
                return t.TimestampType()
        return _STRING


def merged(kinds: Iterable[t.DataType]) -> t.DataType:
    return reduce(_wider, (_NULL, *kinds))


def _wider(first: t.DataType, second: t.DataType) -> t.DataType:
    if isinstance(first, t.StructType) and isinstance(second, t.StructType):
        fields = {field.name: field.dataType for field in first}
        for field in second:
            fields[field.name] = _wider(fields.get(field.name, _NULL), field.dataType)
        return t.StructType([t.StructField(name, kind) for name, kind in fields.items()])
    if isinstance(first, t.ArrayType) and isinstance(second, t.ArrayType):
        return t.ArrayType(_wider(first.elementType, second.elementType))
    if first == second or _NULL in (first, second):
        return second if first == _NULL else first
    if not (isinstance(first, t.NumericType) and isinstance(second, t.NumericType)):
        return _STRING
    if _DOUBLE in (first, second):
        return _DOUBLE
    both = [k if isinstance(k, t.DecimalType) else t.DecimalType(20, 0) for k in (first, second)]
    scale = max(kind.scale for kind in both)
    return _decimal_type(max(kind.precision - kind.scale for kind in both) + scale, scale)


def _decimal(number: int | str) -> t.DataType:
    _, digits, exponent = Decimal(number).as_tuple()
    if not isinstance(exponent, int) or exponent > 0:
        return _DOUBLE
    return _decimal_type(max(len(digits), -exponent), -exponent)


def _decimal_type(precision: int, scale: int) -> t.DataType:
    return t.DecimalType(precision, scale) if precision <= _MOST_DIGITS else _DOUBLE
