"""Converts between instants and the naive datetimes, in the process's zone, that PySpark uses."""

from __future__ import annotations

import time
from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1)
MICROSECOND = timedelta(microseconds=1)
_AWARE_EPOCH = EPOCH.replace(tzinfo=UTC)
_MILLION = 1_000_000


def local_zone_is_utc() -> bool:
    return time.tzname == ("UTC", "UTC") and not time.timezone


def to_micros(value: datetime) -> int:
    if value.utcoffset() is not None:
        return (value - _AWARE_EPOCH) // MICROSECOND
    return int(time.mktime(value.timetuple())) * _MILLION + value.microsecond


def from_micros(micros: int) -> datetime:
    # A float of seconds would lose microseconds far from 1970.
    seconds, fraction = divmod(micros, _MILLION)
    return datetime.fromtimestamp(seconds).replace(microsecond=fraction)
