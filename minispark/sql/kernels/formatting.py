"""Spells numbers, times and intervals as Spark does."""

from __future__ import annotations

import math
import struct
from datetime import datetime
from decimal import Decimal
from typing import Any

_MICROSECONDS = {"day": 86_400_000_000, "hour": 3_600_000_000, "minute": 60_000_000}


def double_text(value: float, is_float: bool = False) -> str:
    """Spell a number as Java does. With `is_float`, use only the digits that 32 bits need."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    shortest = repr(value)
    if is_float:
        texts = (f"{value:.{digits}e}" for digits in range(9))
        shortest = repr(float(next(text for text in texts if _narrowed(text) == _narrowed(value))))
    if value == 0 or 1e-3 <= abs(float(shortest)) < 1e7:
        return shortest
    # Java prints at least two digits, which for the tiniest numbers are not the first and a zero.
    is_short = len(Decimal(shortest).as_tuple().digits) == 1
    number = Decimal(f"{value:.1e}" if is_short else shortest)
    digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")
    return f"{'-' * (value < 0)}{digits[0]}.{digits[1:] or 0}E{number.adjusted()}"


def float_text(value: float) -> str:
    return double_text(value, is_float=True)


def _narrowed(value: str | float) -> bytes:
    try:
        return struct.pack("<f", float(value))
    except OverflowError:
        return b""


def decimal_text(value: Decimal) -> str:
    """Python chooses when to write an exponent just as Java's `BigDecimal` does."""
    return str(value)


def timestamp_text(value: datetime) -> str:
    text = value.replace(tzinfo=None).isoformat(" ")
    return text.rstrip("0") if value.microsecond else text


def binary_text(value: bytes) -> str:
    return value.decode(errors="replace")


def interval_text(type_name: str, value: Any) -> str:
    """`type_name` is the type's `simpleString`, and `value` is as in a `Literal`."""
    if type_name == "interval":
        return calendar_interval_text(*value)
    fields = type_name.removeprefix("interval ")
    first, last = fields.split()[0], fields.split()[-1]
    sign, rest = "-" * (value < 0), abs(value)
    if first in ("year", "month"):
        years, months = divmod(rest, 12)
        text = f"{years}-{months}" if first != last else str(years if first == "year" else rest)
        return f"INTERVAL '{sign}{text}' {fields.upper()}"
    units = [*_MICROSECONDS, "second"]
    text = ""
    for unit in units[units.index(first) : units.index(last) + 1]:
        count, rest = divmod(rest, _MICROSECONDS.get(unit, 1_000_000))
        gap = "" if unit == first else " " if unit == "hour" else ":"
        text += f"{gap}{count}" if unit == "day" else f"{gap}{count:02}"
    if last == "second" and rest:
        text += f".{rest:06}".rstrip("0")
    return f"INTERVAL '{sign}{text}' {fields.upper()}"


def calendar_interval_text(months: int, days: int, microseconds: int) -> str:
    def divided(total: int, unit: int) -> tuple[int, int]:
        count = abs(total) // unit * (-1 if total < 0 else 1)
        return count, total - count * unit

    years, months = divided(months, 12)
    hours, rest = divided(microseconds, _MICROSECONDS["hour"])
    minutes, rest = divided(rest, _MICROSECONDS["minute"])
    seconds = f"{Decimal(rest).scaleb(-6).normalize():f}" if rest else 0
    counts = years, months, days, hours, minutes, seconds
    units = "years", "months", "days", "hours", "minutes", "seconds"
    parts = [f"{count} {unit}" for count, unit in zip(counts, units, strict=True) if count]
    return " ".join(parts) or "0 seconds"
