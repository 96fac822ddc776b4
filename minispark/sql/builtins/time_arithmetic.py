"""Adds, subtracts and scales dates, timestamps and intervals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import errors
from .. import types as t
from ..expressions import build as b
from ..expressions.build import DATE, DOUBLE, INT, STRING, TIMESTAMP, TIMESTAMP_NTZ, Env
from ..expressions.casts import cast
from ..expressions.typed import Expr
from ..expressions.zones import to_clock, to_instant_like
from .registry import unified

_DAY = 86_400_000_000
_INTERVALS = (t.AnsiIntervalType, t.CalendarIntervalType)
_DAY_COUNTS = (b.BYTE, b.SHORT, INT, b.NULL)


def calculate(env: Env, symbol: str, left: Expr, right: Expr) -> Expr | None:
    """Return None if Spark has no such operation on these types."""
    if symbol in "+*" and _rank(right) > _rank(left):
        left, right = right, left
    if symbol in "*/":
        return _scaled(env, symbol, left, right) if isinstance(left.type, _INTERVALS) else None
    if symbol not in "+-":
        return None
    if isinstance(left.type, _INTERVALS) and left.type != STRING != right.type:
        left, right = unified(env, [left, right])
        return b.op(f"({{0}} {symbol} {{1}})", left.type, left, right, can_raise=True)
    if isinstance(right.type, _INTERVALS):
        amount = b.op("(-{0})", right.type, right) if symbol == "-" else right
        if left.type == STRING:
            return cast(env, moved(env, cast(env, left, TIMESTAMP), amount), STRING)
        return moved(env, left, amount) if isinstance(left.type, t.DatetimeType) else None
    if left.type == DATE and right.type in _DAY_COUNTS:
        return b.op(f"({{0}} {symbol} {{1}})", DATE, left, cast(env, right, INT))
    return _difference(env, left, right) if symbol == "-" else None


def operation_name(symbol: str, operands: Sequence[Any]) -> str | None:
    """Return Spark's name for a sum or a difference that moves a date or a timestamp."""
    if symbol not in ("+", "-"):
        return None
    time, amount = sorted(operands, key=_rank, reverse=True) if symbol == "+" else operands
    if isinstance(time.type, t.DatetimeType) and isinstance(amount.type, _INTERVALS):
        return f"{time.text} {symbol} {amount.text}"
    if time.type == DATE and amount.type in _DAY_COUNTS:
        return f"date_{'add' if symbol == '+' else 'sub'}({time.text}, {amount.text})"
    return None


def _rank(value: Expr) -> int:
    """The operand of higher rank goes first, where the order does not matter."""
    return 3 if isinstance(value.type, t.DatetimeType) else 2 * isinstance(value.type, _INTERVALS)


def moved(env: Env, time: Expr, amount: Expr) -> Expr:
    """Add an interval. Months and days move the clock, and the rest is time that passes."""
    kind = amount.type
    if time.type == DATE:
        if isinstance(kind, t.DayTimeIntervalType) and kind.endField != kind.DAY:
            return moved(env, cast(env, time, TIMESTAMP), amount)
        return b.native_cast(moved(env, b.native_cast(time, TIMESTAMP_NTZ), amount), DATE)

    def add(span: Expr) -> Expr:
        calendar, elapsed = _PARTS[type(kind)]
        clock = to_clock(time, env.zone) if time.type == TIMESTAMP else time
        clock = b.op(f"({{0}} + {calendar})", TIMESTAMP_NTZ, clock, span, can_raise=True)
        result = to_instant_like(clock, time, env.zone) if time.type == TIMESTAMP else clock
        return b.op(f"({{0}} + {elapsed})", time.type, result, span) if elapsed else result

    return b.let(amount, add)


_CALENDAR_PART = "(to_months(CAST(12 * year({1}) + month({1}) AS INTEGER)) + to_days(day({1})))"
_PARTS: dict[type, tuple[str, str]] = {
    t.YearMonthIntervalType: ("to_months({1})", ""),
    t.DayTimeIntervalType: (f"to_days({{1}} // {_DAY})", f"to_microseconds({{1}} % {_DAY})"),
    t.CalendarIntervalType: (_CALENDAR_PART, f"({{1}} - {_CALENDAR_PART})"),
}


def _difference(env: Env, left: Expr, right: Expr) -> Expr | None:
    kinds = {left.type, right.type} - {STRING, b.NULL}
    if not all(isinstance(kind, t.DatetimeType) for kind in kinds):
        return None
    kind = next(each for each in (TIMESTAMP, TIMESTAMP_NTZ, DATE) if each in kinds)
    left, right = cast(env, left, kind), cast(env, right, kind)
    if kind == DATE:
        days = t.DayTimeIntervalType(t.DayTimeIntervalType.DAY)
        return b.op(f"(({{0}} - {{1}}) * {_DAY})", days, left, right)
    if kind == TIMESTAMP:
        left, right = to_clock(left, env.zone), to_clock(right, env.zone)
    return b.op("(epoch_us({0}) - epoch_us({1}))", t.DayTimeIntervalType(), left, right)


def _scaled(env: Env, symbol: str, interval: Expr, factor: Expr) -> Expr | None:
    if not isinstance(factor.type, t.NumericType | t.StringType | t.NullType):
        return None
    if not isinstance(interval.type, t.AnsiIntervalType):
        env.refuse("scaling a calendar interval", "use a day-time or a year-month interval")
    kind = type(interval.type)()
    if symbol == "*" and isinstance(factor.type, t.IntegralType):
        template = f"CAST(CAST({{0}} AS BIGINT) * {{1}} AS {b.sql_type(kind)})"
        return b.op(template, kind, interval, factor, can_raise=True)

    def scale(number: Expr) -> Expr:
        template = f"CAST(round({{0}} {symbol} {{1}}) AS {b.sql_type(kind)})"
        result = b.op(template, kind, interval, number, can_raise=True)
        is_try = env.function.startswith("try_")
        failure = env.with_ansi(not is_try).fail_if_ansi(
            kind, errors.ArithmeticException, "INTERVAL_DIVIDED_BY_ZERO", "Division by zero"
        )
        return b.when(b.test("({0} = 0)", number), failure, result) if symbol == "/" else result

    return b.let(cast(env, factor, DOUBLE), scale)
