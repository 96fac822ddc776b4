"""Reads the literals of intervals, such as `INTERVAL 2 DAYS` and `INTERVAL '1-6' YEAR TO MONTH`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from decimal import Decimal

from .. import types as t
from ..errors import ParseException

_SECOND = 1_000_000
UNITS = {
    "year": (12, 0), "month": (1, 1), "week": (604_800 * _SECOND, 0), "day": (86_400 * _SECOND, 0),
    "hour": (3600 * _SECOND, 1), "minute": (60 * _SECOND, 2), "second": (_SECOND, 3),
    "millisecond": (1000, 3), "microsecond": (1, 3),
}  # fmt: skip
"""Each unit's size in months or microseconds, and the field of the type to which it belongs."""
_OF_MONTHS = ("year", "month")
_OF_TIME = ("day", "hour", "minute", "second")


def interval_value(words: Sequence[str]) -> tuple[int, t.DataType]:
    """`words` are the amounts and the units that follow INTERVAL."""
    parts = words[0].lower().removeprefix("interval").split() if len(words) == 1 else list(words)
    if len(parts) == 4 and parts[2] == "to":
        parts = _spread(*(part.lower() for part in (parts[0], parts[1], parts[3])))
    amounts, units = parts[::2], [unit.lower().removesuffix("s") for unit in parts[1::2]]
    is_valid = (
        parts
        and len(amounts) == len(units)
        and all(
            unit in UNITS
            and re.fullmatch(r"[+-]?\d+" + r"(\.\d*)?" * (unit == "second"), amount.strip())
            for amount, unit in zip(amounts, units, strict=False)
        )
    )
    if not is_valid or len({unit in _OF_MONTHS for unit in units}) > 1:
        raise ParseException(
            f"INTERVAL {' '.join(words)} is not valid. Write whole numbers of years and months, or "
            "of days, hours, minutes and seconds, but not both",
            "INVALID_INTERVAL_FORMAT",
        )
    total = sum(Decimal(n) * UNITS[unit][0] for n, unit in zip(amounts, units, strict=True))
    fields = [UNITS[unit][1] for unit in units]
    kind = t.YearMonthIntervalType if units[0] in _OF_MONTHS else t.DayTimeIntervalType
    return int(total), kind(min(fields), max(fields))


def _spread(text: str, first: str, last: str) -> list[str]:
    """Turn '1 02:03' DAY TO MINUTE into 1 day 02 hour 03 minute."""
    family = _OF_MONTHS if first in _OF_MONTHS else _OF_TIME
    units = (
        family[family.index(first) : family.index(last) + 1] if {first, last} <= {*family} else ()
    )
    sign, amounts = "-" * text.strip().startswith("-"), re.split("[-: ]", text.strip().lstrip("+-"))
    pairs = zip(amounts, units, strict=True) if len(amounts) == len(units) else ()
    return [word for amount, unit in pairs for word in (sign + amount, unit)]
