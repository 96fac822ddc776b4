"""Spark's rules for the type that values of several types have in common."""

from __future__ import annotations

from collections.abc import Iterable

from .. import types as t
from ..types import DataType
from . import build as b

MAX_PRECISION = 38
INTEGRAL = (b.BYTE, b.SHORT, b.INT, b.LONG)
BITS: dict[DataType, int] = dict(zip(INTEGRAL, (8, 16, 32, 64), strict=True))
_DIGITS: dict[DataType, int] = dict(zip(INTEGRAL, (3, 5, 10, 20), strict=True))
_NUMBERS = (*INTEGRAL, b.FLOAT, b.DOUBLE)
_TIMES = (b.DATE, b.TIMESTAMP_NTZ, b.TIMESTAMP)
_LEAST_SCALE = 6


def as_decimal(kind: DataType) -> t.DecimalType:
    return kind if isinstance(kind, t.DecimalType) else t.DecimalType(_DIGITS[kind], 0)


def adjusted(precision: int, scale: int) -> t.DecimalType:
    """Fit the result of arithmetic into 38 digits, at the cost of digits after the point."""
    if precision <= MAX_PRECISION:
        return t.DecimalType(precision, scale)
    whole = precision - scale
    return t.DecimalType(MAX_PRECISION, max(MAX_PRECISION - whole, min(scale, _LEAST_SCALE)))


def bounded(precision: int, scale: int) -> t.DecimalType:
    return t.DecimalType(min(precision, MAX_PRECISION), min(scale, MAX_PRECISION))


def common_type(env: b.Env, kinds: Iterable[DataType], strings: bool = True) -> DataType | None:
    """Return the narrowest type that can hold them all. `strings` lets text mix with others."""
    # Outside ANSI mode text absorbs types that have nothing else in common, so it goes first.
    ordered = list(kinds) if env.ansi else sorted(kinds, key=lambda kind: kind != b.STRING)
    found: DataType | None = b.NULL
    for kind in ordered:
        if found is not None:
            found = _wider(env, found, kind, strings)
    return found


def _wider(env: b.Env, left: DataType, right: DataType, strings: bool) -> DataType | None:
    if left == right or right == b.NULL:
        return left
    if left == b.NULL:
        return right
    pair = left, right
    if b.STRING in pair:
        return _with_string(env, right if left == b.STRING else left) if strings else None
    if all(isinstance(kind, t.NumericType) for kind in pair):
        return _wider_number(env, left, right)
    if left in _TIMES and right in _TIMES:
        return max(pair, key=_TIMES.index)
    if isinstance(left, t.AnsiIntervalType) and isinstance(right, type(left)):
        fields = left.startField, left.endField, right.startField, right.endField
        return type(left)(min(fields), max(fields))
    return _wider_container(env, left, right, strings)


def _with_string(env: b.Env, other: DataType) -> DataType | None:
    if not isinstance(other, t.AtomicType):
        return None
    if not env.ansi:
        return None if other in (b.BOOLEAN, b.BINARY) else b.STRING
    if isinstance(other, t.NumericType):
        return b.LONG if other in INTEGRAL else b.DOUBLE
    return None if isinstance(other, t.AnsiIntervalType) else other


def _wider_number(env: b.Env, left: DataType, right: DataType) -> DataType:
    pair = left, right
    if left in _NUMBERS and right in _NUMBERS:
        wider = max(pair, key=_NUMBERS.index)
        return b.DOUBLE if env.ansi and wider == b.FLOAT else wider
    if b.FLOAT in pair or b.DOUBLE in pair:
        return b.DOUBLE
    first, second = map(as_decimal, pair)
    scale = max(first.scale, second.scale)
    whole = max(first.precision - first.scale, second.precision - second.scale)
    return t.DecimalType(min(whole + scale, MAX_PRECISION), min(scale, MAX_PRECISION - whole))


def _wider_container(env: b.Env, left: DataType, right: DataType, strings: bool) -> DataType | None:
    def merge(first: DataType, second: DataType) -> tuple[DataType | None, bool]:
        """Also tell whether the cast to the common type can make a null."""
        kind = _wider(env, first, second, strings)
        return kind, first != second and b.STRING in (first, second) and kind != b.STRING

    if isinstance(left, t.ArrayType) and isinstance(right, t.ArrayType):
        element, nulls = merge(left.elementType, right.elementType)
        nulls |= left.containsNull or right.containsNull
        return None if element is None else t.ArrayType(element, nulls)
    if isinstance(left, t.MapType) and isinstance(right, t.MapType):
        key, _ = merge(left.keyType, right.keyType)
        value, nulls = merge(left.valueType, right.valueType)
        nulls |= left.valueContainsNull or right.valueContainsNull
        return None if key is None or value is None else t.MapType(key, value, nulls)
    if not (isinstance(left, t.StructType) and isinstance(right, t.StructType)):
        return None
    if [*map(env.options.fold, left.fieldNames())] != [*map(env.options.fold, right.fieldNames())]:
        return None
    fields = []
    for mine, theirs in zip(left.fields, right.fields, strict=True):
        kind, nulls = merge(mine.dataType, theirs.dataType)
        if kind is None:
            return None
        fields.append(t.StructField(mine.name, kind, nulls or mine.nullable or theirs.nullable))
    return t.StructType(fields)


def holds(kind: DataType, *classes: type) -> bool:
    """Tell whether the type, or any type inside it, is of one of these classes."""
    match kind:
        case _ if isinstance(kind, classes):
            return True
        case t.ArrayType():
            return holds(kind.elementType, *classes)
        case t.MapType():
            return holds(kind.keyType, *classes) or holds(kind.valueType, *classes)
        case t.StructType():
            return any(holds(field.dataType, *classes) for field in kind.fields)
    return False


def without_lengths(kind: DataType) -> DataType:
    """Replace CHAR and VARCHAR by STRING, as Spark does outside its tables."""
    match kind:
        case t.CharType() | t.VarcharType():
            return b.STRING
        case t.ArrayType():
            return t.ArrayType(without_lengths(kind.elementType), kind.containsNull)
        case t.MapType():
            key, value = map(without_lengths, (kind.keyType, kind.valueType))
            return t.MapType(key, value, kind.valueContainsNull)
        case t.StructType():
            return t.StructType([
                t.StructField(f.name, without_lengths(f.dataType), f.nullable, f.metadata)
                for f in kind.fields
            ])  # fmt: skip
    return kind
