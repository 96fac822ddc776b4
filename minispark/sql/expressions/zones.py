"""Converts between instants and the clock of a time zone."""

from __future__ import annotations

from datetime import timedelta

from ..options import time_zone
from ..types import DataType
from . import build as b
from .typed import Expr

_DAY = "INTERVAL 1 DAY"


def to_clock(instant: Expr, zone: str) -> Expr:
    """Return what the zone's clocks show at an instant, as a TIMESTAMP_NTZ."""
    if (offset := _fixed_offset(zone)) is not None:
        return _shifted(instant, offset, b.TIMESTAMP_NTZ)
    return b.op(_clock_at("{0}"), b.TIMESTAMP_NTZ, instant, _name(zone))


def to_instant(clock: Expr, zone: str) -> Expr:
    """Return the instant at which the zone's clocks show a TIMESTAMP_NTZ.

    Where the clocks go back Java takes the earlier of the two instants, and DuckDB the later. So
    the offset of the day before is tried first.
    """
    if (offset := _fixed_offset(zone)) is not None:
        return _shifted(clock, -offset, b.TIMESTAMP)
    later = "make_timestamp(epoch_us(timezone({1}, {0})))"
    earlier = f"(make_timestamp(epoch_us(timezone({{1}}, {{0}} - {_DAY}))) + {_DAY})"
    template = f"(CASE WHEN {_clock_at(earlier)} = {{0}} THEN {earlier} ELSE {later} END)"
    return b.op(template, b.TIMESTAMP, clock, _name(zone))


def to_instant_like(clock: Expr, other: Expr, zone: str) -> Expr:
    """Like `to_instant`, but keep another instant's offset in an hour that comes twice."""
    if _fixed_offset(zone) is not None:
        return to_instant(clock, zone)

    def choose(clock: Expr) -> Expr:
        template = "make_timestamp(epoch_us({0}) + epoch_us({1}) - epoch_us({2}))"
        alike = b.op(template, b.TIMESTAMP, clock, other, to_clock(other, zone))
        fits = b.test(b.EQUAL, to_clock(alike, zone), clock)
        return b.when(fits, alike, to_instant(clock, zone))

    return b.let(clock, choose)


def _clock_at(instant: str) -> str:
    return f"timezone({{1}}, make_timestamptz(epoch_us({instant})))"


def _fixed_offset(zone: str) -> int | None:
    offset = time_zone(zone).utcoffset(None)
    return None if offset is None else offset // timedelta(seconds=1)


def _shifted(value: Expr, seconds: int, kind: DataType) -> Expr:
    if not seconds:
        return b.retyped(value, kind)
    return b.op(f"({{0}} + to_seconds({seconds:d}))", kind, value)


def _name(zone: str) -> Expr:
    return b.literal(str(time_zone(zone)), b.STRING)
