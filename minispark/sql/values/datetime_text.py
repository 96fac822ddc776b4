"""Reads time zones, and the dates and timestamps that Spark accepts when no pattern is given.

A date is a number of days since 1970, and a timestamp a number of microseconds. Years run from 1 to
9999, as in Python.
"""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache

DAY_MICROS = 86_400_000_000
_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
SPACES = "".join(map(chr, range(33)))
"""The characters that Java's `trim` removes."""

_UTC_NAMES = ("UTC", "Z", "GMT", "UT", "Etc/UTC")
_SHORT_NAMES = {
    "AET": "Australia/Sydney", "BST": "Asia/Dhaka", "CST": "America/Chicago", "EST": "-05:00",
    "CTT": "Asia/Shanghai", "ECT": "Europe/Paris", "HST": "-10:00", "IST": "Asia/Kolkata",
    "JST": "Asia/Tokyo", "MST": "-07:00", "PST": "America/Los_Angeles",
}  # fmt: skip
_OFFSET = re.compile(r"(?:UTC|GMT|UT)?([+-])(\d\d?)(?::?([0-5]\d)(?::?([0-5]\d))?)?", re.A)
_DATE = re.compile(r"\+?(\d{4})(?:-(\d\d?)(?:-(\d\d?)(?:[ T].*)?)?)?", re.A | re.S)
_CLOCK = r"(\d\d?)(?::(\d\d?)(?::(\d\d?)(?:\.(\d*))? *([A-Za-z+-].*)?)?)?"
_TIMESTAMP = re.compile(rf"\+?(\d{{4}})(?:-(\d\d?)(?:-(\d\d?)(?:[ T]{_CLOCK})?)?)?", re.A)
_TIME = re.compile(rf"(?:T|(?=\d\d?:)){_CLOCK}", re.A)


@lru_cache(maxsize=256)
def zone_named(name: str) -> tzinfo:
    """Return the zone with this region's name or this offset. Raises `ValueError` for others."""
    name = _SHORT_NAMES.get(name, name)
    if name in _UTC_NAMES:
        return UTC
    if offset := _OFFSET.fullmatch(name):
        hours, minutes, seconds = (int(part or 0) for part in offset.groups()[1:])
        length = timedelta(hours=hours, minutes=minutes, seconds=seconds)
        if length <= timedelta(hours=18):
            return timezone(-length if offset[1] == "-" else length)
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        raise ValueError(f"{name!r} is not a time zone, such as Europe/Oslo or +01:00") from None


def to_micros(moment: datetime) -> int:
    return (moment - (_UTC_EPOCH if moment.tzinfo else _EPOCH)) // _MICROSECOND


def from_micros(micros: int, zone: tzinfo | None) -> datetime:
    since = timedelta(microseconds=micros)
    return (_UTC_EPOCH + since).astimezone(zone) if zone else _EPOCH + since


def parse_date(text: str) -> int | None:
    """Read `2024`, `2024-5` or `2024-05-01`. A time after a whole date is passed over."""
    if not (match := _DATE.fullmatch(text.strip(SPACES))):
        return None
    try:
        return (date(*(int(part or 1) for part in match.groups())) - _EPOCH.date()).days
    except ValueError:
        return None


def parse_timestamp(text: str, zone: str | None) -> int | None:
    """Read a date, a time of today, or both. `zone` applies unless the text names its own.

    With no `zone`, the result is a timestamp in no zone, and a text that names one is not valid.
    """
    text = text.strip(SPACES)
    match = _TIMESTAMP.fullmatch(text) or (_TIME.fullmatch(text) if zone else None)
    if match is None:
        return None
    *day, hour, minute, second, fraction, own_zone = match.groups()
    if own_zone and not zone:
        return None
    try:
        where = zone_named(own_zone or zone) if zone else None
        micros = int((fraction or "")[:6].ljust(6, "0"))
        clock = time(int(hour or 0), int(minute or 0), int(second or 0), micros, where)
        on = date(*(int(part or 1) for part in day)) if day else datetime.now(where).date()
    except ValueError:
        return None
    return to_micros(datetime.combine(on, clock))
