"""Converts the rows of `createDataFrame`, and the results of a Python UDF, to Arrow."""

from __future__ import annotations

import decimal
from collections.abc import Sequence
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from .. import types as t
from ..errors import PySparkTypeError, PySparkValueError
from .arrow_types import to_arrow_type
from .encoder import CLASSES, Encoder, null_error, range_error, type_error
from .inference import infer_schema, renamed

# PySpark leaves a UDF's results of these types to PyArrow's own conversions.
_LEFT_TO_ARROW = (
    t.BooleanType, t.IntegralType, t.FloatType, t.DoubleType, t.DateType, t.DayTimeIntervalType,
)  # fmt: skip


def from_rows(
    rows: Sequence[Any], schema: t.DataType | Sequence[str] | None = None, verify: bool = True
) -> tuple[t.StructType, list[pa.Array]]:
    """Do what `createDataFrame` does with a list and a schema, a type, names or nothing."""
    if isinstance(schema, t.StructType):
        return schema, rows_to_arrow(rows, schema, verify)
    if isinstance(schema, t.DataType):
        return from_rows([(value,) for value in rows], t.StructType().add("value", schema), verify)
    inferred = infer_schema(rows)
    return renamed(inferred, schema), rows_to_arrow(rows, inferred, verify=False)


def rows_to_arrow(rows: Sequence[Any], schema: t.StructType, verify: bool = True) -> list[pa.Array]:
    """Return an array for each field. Dicts and objects are read by the fields' names.

    Without `verify`, as in Spark, a value of another type is null and a large integer wraps round.
    """
    return (_Verified() if verify else _Unverified()).fields(rows, schema, "")


def results_to_arrow(values: Sequence[Any], type: t.DataType) -> pa.Array:
    """Convert what a UDF returned. A value of another type is cast by Arrow, or refused."""
    return _Results().column(values, type, True, "the UDF's result")


class _Verified(Encoder):
    def misfit(self, value: Any, kind: t.DataType, where: str) -> Any:
        if isinstance(value, decimal.Decimal) and value.is_nan():
            return None
        raise type_error(value, kind, where)

    def overflow(self, value: int, bits: int, where: str) -> int:
        raise range_error(value, bits, where)


class _Unverified(Encoder):
    def misfit(self, value: Any, kind: t.DataType, where: str) -> Any:
        if isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        if isinstance(value, CLASSES.get(type(kind), ())):
            return None if isinstance(kind, t.IntegralType) and type(value) is bool else value
        if isinstance(kind, t.BinaryType) and isinstance(value, str):
            return value.encode()
        if isinstance(kind, t.DatetimeType | t.AnsiIntervalType | t.StructType):
            raise type_error(value, kind, where)
        return None

    def overflow(self, value: int, bits: int, where: str) -> int:
        if not -(2**63) <= value < 2**63:
            raise range_error(value, bits, where)
        half = 1 << bits - 1
        return (value + half) % (2 * half) - half


class _Results(Encoder):
    rounding = decimal.ROUND_HALF_EVEN

    def column(
        self, values: Sequence[Any], kind: t.DataType, nullable: bool, where: str
    ) -> pa.Array:
        if not isinstance(kind, _LEFT_TO_ARROW) or (
            set(map(type, values)) <= {NoneType, *CLASSES[type(kind)]}
        ):
            return super().column(values, kind, nullable, where)
        array = _by_arrow(values, kind, where)
        if array.null_count and not nullable:
            raise null_error(where)
        return array

    def misfit(self, value: Any, kind: t.DataType, where: str) -> Any:
        if isinstance(kind, t.ArrayType) and isinstance(value, np.ndarray | set):
            return list(value)
        if isinstance(value, CLASSES.get(type(kind), ())):
            return value
        raise type_error(value, kind, where)

    def overflow(self, value: int, bits: int, where: str) -> int:
        raise range_error(value, bits, where)


def _by_arrow(values: Sequence[Any], kind: t.DataType, where: str) -> pa.Array:
    arrow = to_arrow_type(kind)
    try:
        try:
            return pa.array(values, arrow)
        except pa.ArrowInvalid:
            return pa.array(values).cast(arrow)
    except (pa.ArrowException, OverflowError) as error:
        failure = PySparkTypeError if isinstance(error, TypeError) else PySparkValueError
        raise failure(f"{where} is not of its declared type, {kind!r}: {error}") from None
