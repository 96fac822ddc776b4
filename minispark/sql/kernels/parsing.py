"""Reads numbers, dates and times from text by the rules of Spark's casts. Bad text gives None."""

from __future__ import annotations

import re
from datetime import UTC, date, datetime
from decimal import ROUND_HALF_UP, Context, Decimal, InvalidOperation

from ..errors import IllegalArgumentException
from ..options import time_zone

_BLANKS = "".join(map(chr, range(33))) + "\x7f"
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_DOUBLE = re.compile(rf"({_NUMBER})[dDfF]?", re.ASCII)
_HEXADECIMAL = re.compile(r"([+-]?0[xX][\da-fA-F.]+[pP][+-]?\d+)[dDfF]?", re.ASCII)
_WORDS = frozenset({"inf", "+inf", "-inf", "infinity", "+infinity", "-infinity"})
_DATE = re.compile(r"\+?(\d{4,7})(?:-(\d\d?)(?:-(\d\d?)(?:[ T].*)?)?)?", re.ASCII | re.DOTALL)
_CLOCK = r"(\d\d?)(?::(\d\d?)(?::(\d\d?)(?:\.(\d*))?(\D.*)?)?)?"
_TIMESTAMP = re.compile(rf"\+?(\d{{4,6}})(?:-(\d\d?)(?:-(\d\d?)(?:[ T]{_CLOCK})?)?)?", re.ASCII)
_TIME_ALONE = re.compile(rf"(?:T|(?=\d\d?:)){_CLOCK}", re.ASCII)
EXACT = Context(prec=200, rounding=ROUND_HALF_UP)


def parse_double(text: str) -> float | None:
    """NaN is left to the caller, since DuckDB takes a NaN from Python for a null."""
    text = text.strip(_BLANKS)
    if number := _DOUBLE.fullmatch(text):
        return float(number[1])
    if number := _HEXADECIMAL.fullmatch(text):
        try:
            return float.fromhex(number[1])
        except (ValueError, OverflowError):
            return None
    return float(text) if text.lower() in _WORDS else None


def parse_decimal(precision: int, scale: int, text: str) -> Decimal | None:
    text = text.strip(_BLANKS)
    return fit_decimal(precision, scale, Decimal(text)) if re.fullmatch(_NUMBER, text) else None


def fit_decimal(precision: int, scale: int, value: Decimal) -> Decimal | None:
    """Round half up to `scale` digits. Return None if more than `precision` digits are left."""
    try:
        rounded = value.quantize(Decimal(1).scaleb(-scale), context=EXACT)
    except InvalidOperation:
        return None
    fits = rounded.is_finite() and (not rounded or rounded.adjusted() < precision - scale)
    return rounded if fits else None


def double_to_decimal(precision: int, scale: int, value: float) -> Decimal | None:
    """Spark rounds the digits that the number prints with, not its exact binary value."""
    return fit_decimal(precision, scale, Decimal(repr(value)))


def parse_date(text: str) -> date | None:
    found = _DATE.fullmatch(text.strip(_BLANKS))
    try:
        return date(*(int(part or 1) for part in found.groups())) if found else None
    except ValueError:
        return None


def parse_timestamp(zone: str | None, text: str) -> datetime | None:
    """Return the instant in UTC. With no `zone`, return the clock's reading, whatever its zone."""
    text = text.strip(_BLANKS)
    found = _TIMESTAMP.fullmatch(text) or (_TIME_ALONE.fullmatch(text) if zone else None)
    if not found:
        return None
    *day, hour, minute, second, fraction, named = found.groups()
    try:
        where = time_zone(named.strip() if named else zone or "UTC")
        on = date(*(int(part or 1) for part in day)) if day else datetime.now(where).date()
        microsecond = int((fraction or "").ljust(6, "0")[:6])
        hours, minutes, seconds = (int(part or 0) for part in (hour, minute, second))
        clock = datetime(on.year, on.month, on.day, hours, minutes, seconds, microsecond)
        return clock.replace(tzinfo=where).astimezone(UTC).replace(tzinfo=None) if zone else clock
    except (ValueError, OverflowError, IllegalArgumentException):
        return None
