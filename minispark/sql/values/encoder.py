"""Encodes a column of Python values as an Arrow array of a given type.

A column's classes are gathered in one pass. Only if they are not those that its type expects is
each value looked at, by a subclass, since PySpark has a different rule for each source of values.
"""

from __future__ import annotations

import decimal
import reprlib
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Collection, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import chain, compress, repeat
from operator import is_not, itemgetter
from types import NoneType
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from ...columnar.arrow_compute import call
from .. import types as t
from ..errors import ArithmeticException, PySparkTypeError, PySparkValueError
from . import buffers
from .arrow_types import to_arrow_type
from .buffers import Valid
from .local_time import EPOCH, MICROSECOND, local_zone_is_utc, to_micros

TEXT = t.StringType, t.CharType, t.VarcharType
CLASSES: dict[type[t.DataType], tuple[type, ...]] = {
    t.BooleanType: (bool,),
    **dict.fromkeys((t.ByteType, t.ShortType, t.IntegerType, t.LongType), (int,)),
    **dict.fromkeys((t.FloatType, t.DoubleType), (float,)),
    t.DecimalType: (Decimal,),
    **dict.fromkeys(TEXT, (str,)),
    t.BinaryType: (bytes, bytearray),
    t.DateType: (date, datetime),
    t.TimestampType: (datetime,),
    t.TimestampNTZType: (datetime,),
    t.DayTimeIntervalType: (timedelta,),
    t.ArrayType: (list, tuple, array),
    t.MapType: (dict,),
}
"""The classes of the values that each type takes as they are."""

_EPOCH_DAY = EPOCH.toordinal()


class Encoder(ABC):
    """In every method, `where` names the column for error messages."""

    rounding: ClassVar[str] = decimal.ROUND_HALF_UP

    @abstractmethod
    def misfit(self, value: Any, kind: t.DataType, where: str) -> Any:
        """Return what stands for a value of an unexpected class, or raise."""

    @abstractmethod
    def overflow(self, value: int, bits: int, where: str) -> int:
        """Return what stands for an integer that is too large for its type, or raise."""

    def column(
        self, values: Sequence[Any], kind: t.DataType, nullable: bool, where: str
    ) -> pa.Array:
        classes = set(map(type, values))
        if odd := {each for each in classes if not _fits(each, kind)}:
            if isinstance(kind, TEXT):
                values = [_text(value) if type(value) in odd else value for value in values]
            else:
                values = [self.misfit(v, kind, where) if type(v) in odd else v for v in values]
            classes = set(map(type, values))
        if Decimal in classes and any(map(Decimal.is_nan, filter(None, values))):
            values = [None if value is None or value.is_nan() else value for value in values]
            classes.add(NoneType)
        arrow, valid = to_arrow_type(kind), None
        if NoneType in classes:
            if not nullable:
                raise null_error(where)
            present = list(map(is_not, values, repeat(None)))
            valid, values = np.frombuffer(bytes(present), np.bool_), list(compress(values, present))
        if not values:
            return pa.nulls(0 if valid is None else len(valid), arrow)
        if isinstance(kind, t.StructType):
            return self._structs(values, kind, arrow, valid, where)
        if isinstance(kind, t.ArrayType | t.MapType):
            return self._collections(values, kind, arrow, valid, where)
        if isinstance(kind, TEXT):
            return _strings(values, valid)
        if isinstance(kind, t.BinaryType):
            offsets = buffers.offsets_of(values, valid)
            return buffers.byte_strings(arrow, b"".join(values), offsets, valid)
        return buffers.fixed_width(arrow, self._numbers(values, kind, arrow, where), valid)

    def fields(
        self, records: Sequence[Any], kind: t.StructType, where: str, keys: Sequence[str] = ()
    ) -> list[pa.Array]:
        """Encode records, none of which is None. Dicts are read by `keys`, or else by name."""
        keys = keys or kind.names
        if not all(issubclass(each, tuple | list) for each in set(map(type, records))):
            records = [_by_position(record, keys, kind) for record in records]
        for length in set(map(len, records)) - {len(kind)}:
            record = next(record for record in records if len(record) == length)
            raise PySparkValueError(
                f"{where or 'the schema'} has {len(kind)} fields, but {reprlib.repr(record)} has "
                f"{length}",
                "FIELD_STRUCT_LENGTH_MISMATCH" + ("_WITH_NAME" if where else ""),
                {"object_length": str(length), "field_length": str(len(kind))},
            )
        inside = f" in {where}" if where else ""
        return [
            self.column(values, f.dataType, f.nullable, f"field {f.name}{inside}")
            for f, values in zip(kind, _transposed(records, len(kind)), strict=True)
        ]

    def _structs(
        self,
        values: Sequence[Any],
        kind: t.StructType,
        arrow: pa.DataType,
        valid: Valid,
        where: str,
    ) -> pa.Array:
        if valid is None:
            return buffers.structs(arrow, self.fields(values, kind, where), len(values), None)
        # A null struct has no fields to check, so the others are encoded alone and then spread.
        dense = self._structs(values, kind, arrow, None, where)
        positions = buffers.fixed_width(pa.int64(), np.arange(len(values)), valid)
        return call("take", dense, positions)

    def _collections(
        self,
        values: Sequence[Any],
        kind: t.ArrayType | t.MapType,
        arrow: pa.DataType,
        valid: Valid,
        where: str,
    ) -> pa.Array:
        offsets, flat = buffers.offsets_of(values, valid), list(chain.from_iterable(values))
        if isinstance(kind, t.ArrayType):
            where = f"element in array {where}"
            items = self.column(flat, kind.elementType, kind.containsNull, where)
            return buffers.lists(arrow, items, offsets, valid)
        keys = self.column(flat, kind.keyType, False, f"key of map {where}")
        flat = list(chain.from_iterable(value.values() for value in values))
        items = self.column(flat, kind.valueType, kind.valueContainsNull, f"value of map {where}")
        return buffers.maps(arrow, keys, items, offsets, valid)

    def _numbers(
        self, values: Sequence[Any], kind: t.DataType, arrow: pa.DataType, where: str
    ) -> Any:
        count = len(values)
        if isinstance(kind, t.IntegralType):
            return self._integers(values, arrow.bit_width, where)
        if isinstance(kind, t.DecimalType):
            return self._decimals(values, kind, where)
        if isinstance(kind, t.FractionalType):
            with np.errstate(over="ignore"):
                return np.fromiter(values, np.float64, count).astype(f"f{arrow.byte_width}")
        if isinstance(kind, t.BooleanType):
            return np.frombuffer(bytes(values), np.bool_)
        if isinstance(kind, t.DateType):
            return np.fromiter(map(date.toordinal, values), np.int32, count) - _EPOCH_DAY
        return np.fromiter(map(_micros_of(kind), values), np.int64, count)

    def _integers(self, values: Sequence[int], bits: int, where: str) -> Any:
        dtype, limit = np.dtype(f"int{bits}"), 1 << bits - 1
        try:
            return np.fromiter(values, dtype, len(values))
        except OverflowError:
            fitted = (v if -limit <= v < limit else self.overflow(v, bits, where) for v in values)
            return np.fromiter(fitted, dtype, len(values))

    def _decimals(self, values: Sequence[Decimal], kind: t.DecimalType, where: str) -> Any:
        context = decimal.Context(kind.precision, self.rounding, traps=[decimal.InvalidOperation])
        unit, encoded = Decimal((0, (1,), -kind.scale)), []
        for value in values:
            try:
                unscaled = int(value.quantize(unit, context=context).scaleb(kind.scale, context))
            except decimal.InvalidOperation:
                raise ArithmeticException(
                    f"{where}: {value} does not fit in {kind.simpleString()}",
                    "NUMERIC_VALUE_OUT_OF_RANGE.WITHOUT_SUGGESTION",
                ) from None
            encoded.append(unscaled.to_bytes(16, "little", signed=True))
        return np.frombuffer(b"".join(encoded), "V16").copy()


def type_error(value: Any, kind: t.DataType, where: str) -> PySparkTypeError:
    shown, named = reprlib.repr(value), {"field_name": where} if where else {}
    return PySparkTypeError(
        f"{where or 'a row'}: {kind!r} cannot hold the {type(value).__name__} {shown}",
        "FIELD_DATA_TYPE_UNACCEPTABLE" + ("_WITH_NAME" if where else ""),
        {**named, "data_type": repr(kind), "obj": shown, "obj_type": str(type(value))},
    )


def null_error(where: str) -> PySparkValueError:
    return PySparkValueError(
        f"{where} is not nullable, but got None",
        "FIELD_NOT_NULLABLE_WITH_NAME",
        {"field_name": where},
    )


def range_error(value: int, bits: int, where: str) -> PySparkValueError:
    lowest, highest = -(1 << bits - 1), (1 << bits - 1) - 1
    return PySparkValueError(
        f"{where} holds integers from {lowest} to {highest}, but got {value}",
        "VALUE_OUT_OF_BOUNDS",
        {"lower_bound": str(lowest), "upper_bound": str(highest), "actual": str(value)},
    )


def _fits(cls: type, kind: t.DataType) -> bool:
    if cls is NoneType:
        return True
    if isinstance(kind, t.StructType):
        return issubclass(cls, tuple | list | dict) or cls.__dictoffset__ != 0
    return cls in CLASSES.get(type(kind), ())


def _by_position(record: Any, keys: Sequence[str], kind: t.StructType) -> Collection[Any]:
    if isinstance(record, tuple | list):
        return record
    if not isinstance(record, dict) and not hasattr(record, "__dict__"):
        raise type_error(record, kind, "")
    return tuple(map((record if isinstance(record, dict) else vars(record)).get, keys))


def _transposed(records: Sequence[Any], width: int) -> list[Sequence[Any]]:
    if records and type(records[0]) not in (tuple, list):
        records = list(map(tuple, records))  # A Row's own indexing runs in Python.
    return [list(map(itemgetter(position), records)) for position in range(width)]


def _text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _strings(values: Sequence[str], valid: Valid) -> pa.Array:
    joined = "".join(values)
    if joined.isascii():
        offsets = buffers.offsets_of(values, valid)
        return buffers.byte_strings(pa.string(), joined.encode(), offsets, valid)
    try:
        encoded = list(map(str.encode, values))
    except UnicodeEncodeError:
        # Half of a surrogate pair is not text, and Spark puts U+FFFD in its place.
        halves = (value.encode("utf-16", "surrogatepass") for value in values)
        encoded = [units.decode("utf-16", "replace").encode() for units in halves]
    offsets = buffers.offsets_of(encoded, valid)
    return buffers.byte_strings(pa.string(), b"".join(encoded), offsets, valid)


def _micros_of(kind: t.DataType) -> Callable[[Any], int]:
    if isinstance(kind, t.DayTimeIntervalType):
        return lambda value: value // MICROSECOND
    if isinstance(kind, t.TimestampNTZType):
        return lambda value: (value.replace(tzinfo=None) - EPOCH) // MICROSECOND
    if local_zone_is_utc():
        return lambda value: to_micros(value) if value.tzinfo else (value - EPOCH) // MICROSECOND
    return to_micros
