"""Dates and times, where the pattern or the zone differs by row or DuckDB lacks Java's rule.

A timestamp is a number of microseconds since 1970.
"""

from __future__ import annotations

from calendar import monthrange
from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import ParamSpec, TypeVar

from ..errors import DateTimeException, IllegalArgumentException
from ..options import time_zone
from ..values import datetime_patterns
from ..values.datetime_text import DAY_MICROS, from_micros, to_micros

_P = ParamSpec("_P")
_R = TypeVar("_R")


def _within_years(function: Callable[_P, _R]) -> Callable[_P, _R]:
    @wraps(function)
    def guarded(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return function(*args, **kwargs)
        except OverflowError:
            raise DateTimeException(
                "minispark can do this only in the years 1 to 9999. If the timestamp was made "
                "from a number, check whether that counts seconds or milliseconds",
                "DATETIME_OVERFLOW",
            ) from None

    return guarded


@_within_years
def formatted(zone: str, timestamp: int, pattern: str) -> str:
    return datetime_patterns.formatter(pattern, zone)(timestamp)


def parsed(zone: str | None, text: str, pattern: str) -> int | None:
    return datetime_patterns.parser(pattern, zone)(text)


def is_zone(name: str) -> bool:
    try:
        time_zone(name)
    except IllegalArgumentException:
        return False
    return True


@_within_years
def to_clock(instant: int, zone: str) -> int:
    return to_micros(from_micros(instant, time_zone(zone)).replace(tzinfo=None))


@_within_years
def to_instant(clock: int, zone: str) -> int:
    return to_micros(from_micros(clock, None).replace(tzinfo=time_zone(zone)))


@_within_years
def moved(zone: str, instant: int, months: int, days: int) -> int:
    """Move the zone's clock by months and days. In an hour that comes twice, keep the offset."""
    start = from_micros(instant, time_zone(zone))
    year, month = divmod(start.year * 12 + start.month - 1 + months, 12)
    if not 1 <= year <= 9999:
        raise OverflowError
    day = min(start.day, monthrange(year, month + 1)[1])
    end = start.replace(year, month + 1, day) + timedelta(days)
    later = end.replace(fold=1)
    offsets = [each.utcoffset() or timedelta() for each in (end, later, start)]
    return to_micros(later if offsets[0] > offsets[1] == offsets[2] else end)


def sequence(
    zone: str, of_dates: bool, start: int, stop: int, months: int, days: int, micros: int
) -> list[int]:
    if of_dates and not months and not days:
        raise IllegalArgumentException(
            "The step between dates must be at least a day", "_LEGACY_ERROR_TEMP_3242"
        )
    # Spark finds the direction of a step by taking a month as 28 days.
    length = (months * 28 + days) * DAY_MICROS + micros
    if start == stop:
        return [start]
    if not length or (length > 0) != (stop > start):
        raise IllegalArgumentException(
            "Illegal sequence boundaries: the step does not lead from the start to the stop",
            "_LEGACY_ERROR_TEMP_3243",
        )
    if not months and not days:
        return list(range(start, stop + (1 if micros > 0 else -1), micros))
    found, at = [], start
    while at <= stop if length > 0 else at >= stop:
        found.append(at)
        count = len(found)
        at = moved(zone, start, count * months, count * days) + count * micros
    return found
