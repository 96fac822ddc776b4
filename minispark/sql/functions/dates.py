"""Functions of dates, timestamps and intervals. Patterns are Java's."""

from __future__ import annotations

from collections.abc import Callable
from decimal import Decimal

from ..column import Column
from ..errors import PySparkTypeError, PySparkValueError
from ._calls import ColumnOrName, call, called, columns, constant, nullary, unary

_Optional = ColumnOrName | None
_USUAL = "yyyy-MM-dd HH:mm:ss"

current_date, curdate, now = map(nullary, ("current_date", "curdate", "now"))
current_timestamp, localtimestamp = map(nullary, ("current_timestamp", "localtimestamp"))
current_timezone = nullary("current_timezone")
year, quarter, month, day = map(unary, ("year", "quarter", "month", "day"))
hour, minute, second = map(unary, ("hour", "minute", "second"))
dayofmonth, dayofweek, dayofyear = map(unary, ("dayofmonth", "dayofweek", "dayofyear"))
weekday, weekofyear = map(unary, ("weekday", "weekofyear"))
dayname, monthname = map(unary, ("dayname", "monthname"))
unix_date, unix_seconds = map(unary, ("unix_date", "unix_seconds"))
unix_millis, unix_micros = map(unary, ("unix_millis", "unix_micros"))
timestamp_seconds = unary("timestamp_seconds")
timestamp_millis, timestamp_micros = map(unary, ("timestamp_millis", "timestamp_micros"))


def extract(field: Column, source: ColumnOrName) -> Column:
    """Take a field, such as `lit("YEAR")`, from a date, a timestamp or an interval."""
    return columns("extract", field, source)


def date_part(field: Column, source: ColumnOrName) -> Column:
    return columns("date_part", field, source)


def datepart(field: Column, source: ColumnOrName) -> Column:
    return columns("datepart", field, source)


def date_add(start: ColumnOrName, days: ColumnOrName | int) -> Column:
    return call("date_add", start, days)


def dateadd(start: ColumnOrName, days: ColumnOrName | int) -> Column:
    return call("dateadd", start, days)


def date_sub(start: ColumnOrName, days: ColumnOrName | int) -> Column:
    return call("date_sub", start, days)


def datediff(end: ColumnOrName, start: ColumnOrName) -> Column:
    """Count the days from `start` to `end`."""
    return columns("datediff", end, start)


def date_diff(end: ColumnOrName, start: ColumnOrName) -> Column:
    return columns("date_diff", end, start)


def add_months(start: ColumnOrName, months: ColumnOrName | int) -> Column:
    """Move a date by months. A day that the new month lacks becomes its last."""
    return call("add_months", start, months)


def months_between(date1: ColumnOrName, date2: ColumnOrName, roundOff: bool = True) -> Column:
    """Count the months from `date2` to `date1`, with 31 days to a month for the fraction."""
    return call("months_between", date1, date2, roundOff)


def timestamp_add(unit: str, quantity: ColumnOrName, ts: ColumnOrName) -> Column:
    return call("timestampadd", constant(unit), quantity, ts)


def timestamp_diff(unit: str, start: ColumnOrName, end: ColumnOrName) -> Column:
    """Count the whole units, such as "HOUR", from `start` to `end`."""
    return call("timestampdiff", constant(unit), start, end)


def last_day(date: ColumnOrName) -> Column:
    """Give the last day of the date's month."""
    return columns("last_day", date)


def next_day(date: ColumnOrName, dayOfWeek: str) -> Column:
    """Give the first later date that is a certain day of the week, such as "Mon"."""
    return call("next_day", date, constant(dayOfWeek))


def trunc(date: ColumnOrName, format: str) -> Column:
    """Give the first date of the "year", "quarter", "month" or "week"."""
    return call("trunc", date, constant(format))


def date_trunc(format: str, timestamp: ColumnOrName) -> Column:
    """Give the start of the timestamp's unit, from "year" down to "microsecond"."""
    return call("date_trunc", constant(format), timestamp)


def date_format(date: ColumnOrName, format: str) -> Column:
    return call("date_format", date, constant(format))


def to_date(col: ColumnOrName, format: str | None = None) -> Column:
    """Read a date by a pattern, or else as a cast does."""
    return call("to_date", col, constant(format))


def try_to_date(col: ColumnOrName, format: str | None = None) -> Column:
    return call("try_to_date", col, constant(format))


def to_timestamp(col: ColumnOrName, format: str | None = None) -> Column:
    """Read a timestamp by a pattern, or else as a cast does."""
    return call("to_timestamp", col, constant(format))


def try_to_timestamp(col: ColumnOrName, format: _Optional = None) -> Column:
    """Give a null for bad text. Here a string as `format` is a column's name."""
    return call("try_to_timestamp", col, format)


def to_timestamp_ltz(timestamp: ColumnOrName, format: _Optional = None) -> Column:
    return call("to_timestamp_ltz", timestamp, format)


def to_timestamp_ntz(timestamp: ColumnOrName, format: _Optional = None) -> Column:
    return call("to_timestamp_ntz", timestamp, format)


def unix_timestamp(timestamp: _Optional = None, format: str = _USUAL) -> Column:
    """Count the seconds from 1970 to a time, by default the present one."""
    if timestamp is None:
        return call("unix_timestamp")
    return call("unix_timestamp", timestamp, constant(format))


def to_unix_timestamp(timestamp: ColumnOrName, format: _Optional = None) -> Column:
    return call("to_unix_timestamp", timestamp, format)


def from_unixtime(timestamp: ColumnOrName, format: str = _USUAL) -> Column:
    """Write a count of seconds since 1970 as text."""
    return call("from_unixtime", timestamp, constant(format))


def date_from_unix_date(days: ColumnOrName) -> Column:
    return columns("date_from_unix_date", days)


def from_utc_timestamp(timestamp: ColumnOrName, tz: Column | str) -> Column:
    """Move a timestamp forward by the zone's offset from UTC."""
    return call("from_utc_timestamp", timestamp, constant(tz))


def to_utc_timestamp(timestamp: ColumnOrName, tz: Column | str) -> Column:
    """Move a timestamp back by the zone's offset from UTC."""
    return call("to_utc_timestamp", timestamp, constant(tz))


def convert_timezone(sourceTz: Column | None, targetTz: Column, sourceTs: ColumnOrName) -> Column:
    """Convert a clock's reading from one zone, by default the session's, to another."""
    return columns(
        "convert_timezone", *[sourceTz] if sourceTz is not None else [], targetTz, sourceTs
    )


def make_date(year: ColumnOrName, month: ColumnOrName, day: ColumnOrName) -> Column:
    return columns("make_date", year, month, day)


def _timestamp_maker(name: str) -> Callable[..., Column]:
    def make(
        years: _Optional = None,
        months: _Optional = None,
        days: _Optional = None,
        hours: _Optional = None,
        mins: _Optional = None,
        secs: _Optional = None,
        timezone: _Optional = None,
        date: _Optional = None,
        time: _Optional = None,
    ) -> Column:
        """Make a timestamp of six numbers, and of a zone unless the result has none."""
        fields = [years, months, days, hours, mins, secs]
        if date is None and time is None:
            return columns(name, *fields, *[] if timezone is None else [timezone])  # type: ignore[arg-type]
        if any(field is not None for field in fields):
            raise PySparkValueError(
                "Give either a date and a time, or six numbers.", "CANNOT_SET_TOGETHER"
            )
        return columns(name, *(each for each in (date, time, timezone) if each is not None))

    return called(name, make)


make_timestamp = _timestamp_maker("make_timestamp")
make_timestamp_ltz = _timestamp_maker("make_timestamp_ltz")
make_timestamp_ntz = _timestamp_maker("make_timestamp_ntz")
try_make_timestamp = _timestamp_maker("try_make_timestamp")
try_make_timestamp_ltz = _timestamp_maker("try_make_timestamp_ltz")
try_make_timestamp_ntz = _timestamp_maker("try_make_timestamp_ntz")


def _interval(name: str, *counts: _Optional, secs: _Optional) -> Column:
    given = (0 if count is None else count for count in counts)
    return call(name, *given, Decimal(0) if secs is None else secs)


def _interval_maker(name: str) -> Callable[..., Column]:
    def make(
        years: _Optional = None,
        months: _Optional = None,
        weeks: _Optional = None,
        days: _Optional = None,
        hours: _Optional = None,
        mins: _Optional = None,
        secs: _Optional = None,
    ) -> Column:
        """Make a calendar interval, which keeps its months, its days and its time apart."""
        return _interval(name, years, months, weeks, days, hours, mins, secs=secs)

    return called(name, make)


make_interval, try_make_interval = map(_interval_maker, ("make_interval", "try_make_interval"))


def make_dt_interval(
    days: _Optional = None, hours: _Optional = None, mins: _Optional = None, secs: _Optional = None
) -> Column:
    return _interval("make_dt_interval", days, hours, mins, secs=secs)


def make_ym_interval(years: _Optional = None, months: _Optional = None) -> Column:
    return call("make_ym_interval", *(0 if count is None else count for count in (years, months)))


def window(
    timeColumn: ColumnOrName,
    windowDuration: str,
    slideDuration: str | None = None,
    startTime: str | None = None,
) -> Column:
    """Give the `start` and the `end` of each window that holds the time, to group by.

    A window begins every `slideDuration`, counted from `startTime` after the start of 1970.
    """
    durations = windowDuration, slideDuration or windowDuration, startTime or "0 seconds"
    if not all(isinstance(each, str) and each for each in durations):
        raise PySparkTypeError("A duration should be a str, such as '5 minutes'.", "NOT_STR")
    return call("window", timeColumn, *map(constant, durations))


def window_time(windowColumn: ColumnOrName) -> Column:
    """Give the last microsecond of a window."""
    return columns("window_time", windowColumn)
