"""Divides time into windows, to group by."""

from __future__ import annotations

import re
from decimal import Decimal

from ... import types as t
from ...expressions import build as b
from ...expressions.build import LONG, Env
from ...expressions.typed import Expr, Generator
from ..containers.lambdas import kept
from ..registry import builtin, constant
from .clocks import ANY_TIMESTAMP, DAY, SECOND, micros_of

_UNITS = {
    "week": 7 * DAY, "day": DAY, "hour": 3600 * SECOND, "minute": 60 * SECOND, "second": SECOND,
    "millisecond": 1000, "microsecond": 1,
}  # fmt: skip
_AMOUNT = re.compile(rf"\s*([+-]?)\s*(\d+|\d*\.\d*(?= +second))\s+({'|'.join(_UNITS)})s?\b\s*")


def _duration(env: Env, length: Expr) -> int:
    """Read a text such as "1 hour 30 minutes", as microseconds."""
    value = constant(env, length, "a duration")
    if isinstance(length.type, t.IntegralType | t.DayTimeIntervalType) and value is not None:
        return int(value)
    text = str(value).strip().lower().removeprefix("interval ")
    if not text or _AMOUNT.sub("", text):
        env.reject(
            f"{value!r} is not a duration, such as '10 minutes'. Months vary in length",
            "CANNOT_PARSE_INTERVAL",
        )
    return sum(int(Decimal(f"{s}0{n}") * _UNITS[unit]) for s, n, unit in _AMOUNT.findall(text))


def _last_start(time: Expr, origin: Expr, step: int) -> Expr:
    """Round a time down to a whole number of steps from the origin."""
    template = f"({{0}} - (({{0}} - {{1}}) % {step:d} + {step:d}) % {step:d})"
    return b.op(template, LONG, micros_of(time), origin)


@builtin("window", takes=[ANY_TIMESTAMP, None], shown="window")
def _window(
    env: Env, time: Expr, length: Expr, slide: Expr | None = None, start: Expr | None = None
) -> Expr:
    """A row comes once for each window that holds its time, and so not at all if that is null."""
    size, step = _duration(env, length), _duration(env, slide or length)
    offset = _duration(env, start) if start else 0
    if not 0 < step <= size or abs(offset) >= step:
        env.reject(
            "the slide must be positive, at most the window's duration, and longer than the start",
            "DATATYPE_MISMATCH.PARAMETER_CONSTRAINT_VIOLATION",
        )
    last = _last_start(time, b.literal(offset, LONG), step)

    def window(steps_back: Expr) -> Expr:
        first = f"{{0}} - {{1}} * {step:d}"
        templates = f"make_timestamp({first})", f"make_timestamp({first} + {size:d})"
        bounds = [b.op(each, time.type, last, steps_back, nullable=True) for each in templates]
        return b.struct_of(["start", "end"], bounds)

    if step == size and not time.nullable:
        return window(b.literal(0, LONG))
    counts = b.op(f"range({-(-size // step):d})", t.ArrayType(LONG, False))
    every = b.array_of(LONG, [b.literal(0, LONG)]) if step == size else counts
    windows = kept(
        b.each(every, window), lambda w, _: b.test("({0} < {1})", time, b.field_of(w, 1))
    )
    return Generator(window(last).type, False, ("window",), args=(windows,))


@builtin("window_time", takes=[t.StructType])
def _window_time(env: Env, window: Expr) -> Expr:
    kind = window.type
    assert isinstance(kind, t.StructType)
    if kind.fieldNames() != ["start", "end"] or kind[1].dataType not in ANY_TIMESTAMP:
        env.reject(f'"{window.text}" is not a window')
    return b.op("({0} - INTERVAL 1 MICROSECOND)", kind[1].dataType, b.field_of(window, 1))
