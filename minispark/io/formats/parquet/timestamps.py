"""Handles the hard cases among Parquet's times: nanoseconds, INT96, and Spark 2's calendar."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from ....columnar.arrow_compute import call, cast, to_numpy
from ....errors import InputError
from ....row import Row, row_maker

SPARK_VERSION = b"org.apache.spark.version"
SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
_LEGACY_MARKS = (b"org.apache.spark.legacyDateTime", b"org.apache.spark.legacyINT96")
# The Gregorian calendar began on 1582-10-15. This counts days from 1970.
_FIRST_GREGORIAN_DAY = -141_427


def is_from_spark(metadata: Mapping[bytes, bytes]) -> bool:
    return SPARK_VERSION in metadata or SPARK_SCHEMA in metadata


def has_julian_dates(metadata: Mapping[bytes, bytes]) -> bool:
    """Spark 2 wrote early dates in the Julian calendar, as later versions do in LEGACY mode."""
    is_old = is_from_spark(metadata) and metadata.get(SPARK_VERSION, b"2")[:2] in (b"2", b"2.")
    return is_old or any(mark in metadata for mark in _LEGACY_MARKS)


def refuse_julian_dates(column: pa.Array, what: str) -> None:
    for leaf in _leaves(column):
        if pa.types.is_date32(leaf.type) or pa.types.is_timestamp(leaf.type):
            days = cast(leaf, pa.date32())
            first = call("min", days.view(pa.int32())).as_py()
            if first is not None and first < _FIRST_GREGORIAN_DAY:
                raise InputError(
                    f"{what} has dates before 1582-10-15 in Spark 2's Julian calendar, which would "
                    "be read days off; have Spark 3 rewrite the file, or leave the column out"
                )


def nanoseconds_refusal(what: str) -> InputError:
    return InputError(
        f"{what} has nanoseconds, which Python's times cannot hold; pass dropNanoseconds=True to "
        "cut them off, or leave the column out with columns="
    )


def int96_has_nanoseconds(in_micros: pa.Array, in_nanos: pa.Array) -> bool:
    """Compares two readings of one column. Distant dates overflow alike in both, so they match."""
    return any(
        not np.array_equal(_ticks(coarse) * 1000, _ticks(fine))
        for coarse, fine in zip(_leaves(in_micros), _leaves(in_nanos), strict=True)
        if coarse.type != fine.type
    )


def local_zone() -> tuple[object, ...] | None:
    """Returns the values that identify this process's time zone, or None if it is UTC."""
    return (time.tzname, time.timezone, time.altzone) if time.timezone or time.daylight else None


def in_local_time(value: Any) -> Any:
    """An INT96 timestamp is an instant, which PySpark gives as a naive datetime in local time."""
    if isinstance(value, datetime) and value.tzinfo is None:
        instant = value.replace(tzinfo=UTC, microsecond=0).timestamp()
        try:
            return datetime.fromtimestamp(instant).replace(microsecond=value.microsecond)
        except ValueError:  # The first and the last day of the calendar have no room to move.
            return value
    if isinstance(value, Row):
        return row_maker(tuple(value.__fields__))(map(in_local_time, value))
    if isinstance(value, dict):
        return {in_local_time(key): in_local_time(item) for key, item in value.items()}
    return list(map(in_local_time, value)) if isinstance(value, list) else value


def _ticks(times: pa.Array) -> np.ndarray:
    return to_numpy(call("drop_null", times.view(pa.int64())), np.int64)


def _leaves(column: pa.Array) -> Iterator[pa.Array]:
    if pa.types.is_struct(column.type):
        for field in column.flatten():
            yield from _leaves(field)
    elif pa.types.is_nested(column.type):
        yield from _leaves(column.values)
    else:
        yield column
