"""Turns Python's values into literals, with the types and the names that PySpark gives them."""

from __future__ import annotations

import math
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

from ...unsupported import OutOfScope, refusal
from .. import types as t
from ..errors import PySparkTypeError, PySparkValueError, SparkRuntimeException
from ..kernels.formatting import double_text, interval_text, timestamp_text
from ..options import time_zone
from ..types import DataType
from . import build as b
from .typed import Expr

MICROSECOND = timedelta(microseconds=1)
_NUMPY_TYPES = {
    "int8": b.BYTE, "int16": b.SHORT, "int32": b.INT, "int64": b.LONG, "float32": b.FLOAT,
    "float64": b.DOUBLE, "bool": b.BOOLEAN,
}  # fmt: skip


def of_value(value: Any, kind: DataType | None, zone: str) -> Expr:
    """With `kind`, the value must be in the form that `typed.Literal` describes."""
    if kind is None:
        value, kind = _typed(value)
    return b.literal(value, kind).named(_text(value, kind, zone))


def numpy_type(value: Any) -> DataType | None:
    return _NUMPY_TYPES.get(value.dtype.name) if type(value).__module__ == "numpy" else None


def _typed(value: Any) -> tuple[Any, DataType]:
    if type(value).__module__ == "numpy":
        plain, kind = _typed(value.item())
        return plain, numpy_type(value) or kind
    match value:
        case None:
            return None, b.NULL
        case bool():
            return value, b.BOOLEAN
        case int() if -(2**63) <= value < 2**63:
            return int(value), b.INT if -(2**31) <= value < 2**31 else b.LONG
        case int():
            raise PySparkValueError(f"{value} does not fit in 64 bits; pass it as a Decimal")
        case float():
            return float(value), b.DOUBLE
        case str():
            return str.__str__(value), b.STRING
        case bytes() | bytearray():
            return bytes(value), b.BINARY
        case Decimal():
            return value, decimal_type(value)
        case datetime():
            instant = datetime.astimezone(value, UTC)
            return datetime.combine(instant.date(), instant.time()), b.TIMESTAMP
        case date():
            return value, b.DATE
        case timedelta():
            return value // MICROSECOND, t.DayTimeIntervalType()
    if type(value).__name__ == "time":
        raise OutOfScope(refusal("the TIME type", "use a timestamp or a string"))
    error = SparkRuntimeException if isinstance(value, dict | set | tuple) else PySparkTypeError
    raise error(
        f"a {type(value).__name__} cannot be a literal; build it with array, create_map or struct",
        "UNSUPPORTED_FEATURE.LITERAL_TYPE",
    )


def decimal_type(value: Decimal) -> t.DecimalType:
    _, digits, exponent = value.as_tuple()
    if not isinstance(exponent, int) or max(len(digits) + max(exponent, 0), -exponent) > 38:
        raise PySparkValueError(
            f"{value} does not fit in a decimal of 38 digits",
            "DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION",
        )
    scale = max(-exponent, 0)
    return t.DecimalType(max(len(digits) + max(exponent, 0), scale), scale)


def _text(value: Any, kind: DataType, zone: str) -> str:
    if value is None:
        return "NULL"
    match kind:
        case t.BooleanType():
            return str(value).lower()
        case t.DoubleType() | t.FloatType():
            return double_text(value, kind == b.FLOAT) if not math.isnan(value) else "NaN"
        case t.BinaryType():
            return f"X'{value.hex().upper()}'"
        case t.DateType():
            return f"DATE '{value.isoformat()}'"
        case t.TimestampType():
            local = value.replace(tzinfo=UTC).astimezone(time_zone(zone))
            return f"TIMESTAMP '{timestamp_text(local)}'"
        case t.TimestampNTZType():
            return f"TIMESTAMP_NTZ '{timestamp_text(value)}'"
        case t.DecimalType():
            return f"{value:f}"
        case t.AnsiIntervalType():
            return interval_text(kind.simpleString(), value)
        case t.CalendarIntervalType():
            return f"INTERVAL '{interval_text(kind.simpleString(), value)}'"
    return str(value)
