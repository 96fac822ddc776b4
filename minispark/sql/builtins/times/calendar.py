"""Moves, measures and truncates dates and timestamps by the calendar."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from ... import errors
from ... import types as t
from ...expressions import build as b
from ...expressions import zones
from ...expressions.build import BOOLEAN, DATE, DOUBLE, INT, LONG, STRING, TIMESTAMP, Env
from ...expressions.casts import cast
from ...expressions.typed import Expr, Literal
from ..registry import builtin, constant
from ..time_arithmetic import moved
from .clocks import ANY_TIMESTAMP, DAY, SECOND, clock_of

_DAY_NAMES = "MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY"
_WEEKDAYS = {
    spelling: str(number)
    for number, name in enumerate(_DAY_NAMES, 1)
    for spelling in (name[:2], name[:3], name)
}  # fmt: skip
_DATE_LEVELS = {
    "YEAR": "year", "YYYY": "year", "YY": "year", "QUARTER": "quarter", "MONTH": "month",
    "MM": "month", "MON": "month", "WEEK": "week",
}  # fmt: skip
_TIME_LEVELS = _DATE_LEVELS | {"DD": "day"}
_TIME_LEVELS |= {unit.upper(): unit for unit in ("day", "hour", "minute", "second")}
_TIME_LEVELS |= {unit.upper(): unit for unit in ("millisecond", "microsecond")}
_MONTHS = {"YEAR": 12, "QUARTER": 3, "MONTH": 1}
_MICROS = {
    "WEEK": 7 * DAY, "DAY": DAY, "DAYOFYEAR": DAY, "HOUR": 3600 * SECOND, "MINUTE": 60 * SECOND,
    "SECOND": SECOND, "MILLISECOND": 1000, "MICROSECOND": 1,
}  # fmt: skip


def _by_word(
    word: Expr, meanings: Mapping[str, str], build: Callable[[str], Expr], otherwise: Expr
) -> Expr:
    """Choose by a word in any case, when the plan is made if the word is a literal."""
    if isinstance(word, Literal):
        meaning = meanings.get((word.value or "").upper())
        return build(meaning) if meaning else otherwise
    branches = []
    for meaning in dict.fromkeys(meanings.values()):
        spellings = ", ".join(f"'{key}'" for key in meanings if meanings[key] == meaning)
        branches += [b.test(f"(upper({{0}}) IN ({spellings}))", word), build(meaning)]
    return b.when(*branches, otherwise)


@builtin("date_add", "dateadd", takes=[DATE, None], shown="date_add({0}, {1})")
@builtin("date_sub", takes=[DATE, None])
def _add_days(env: Env, date: Expr, days: Expr) -> Expr:
    if days.type not in (b.BYTE, b.SHORT, INT, b.NULL) and not (
        days.type == STRING and (env.ansi or isinstance(days, Literal))
    ):
        env.reject(f'"{days.text}" is a "{b.type_name(days.type)}"; cast it to INT')
    symbol = "-" if env.function == "date_sub" else "+"
    return b.op(f"({{0}} {symbol} {{1}})", DATE, date, cast(env.with_ansi(True), days, INT))


@builtin("datediff", "date_diff", takes=[DATE])
def _days_between(env: Env, end: Expr, start: Expr) -> Expr:
    return b.op("CAST({0} - {1} AS INTEGER)", INT, end, start)


@builtin("add_months", takes=[DATE, INT])
def _add_months(env: Env, date: Expr, months: Expr) -> Expr:
    return b.op("CAST({0} + to_months({1}) AS DATE)", DATE, date, months, can_raise=True)


@builtin("last_day", takes=[DATE])
def _last_day(env: Env, date: Expr) -> Expr:
    return b.op("last_day({0})", DATE, date)


@builtin("next_day", takes=[DATE, STRING])
def _next_day(env: Env, date: Expr, weekday: Expr) -> Expr:
    def next_one(number: str) -> Expr:
        template = f"({{0}} + CAST(({number} + 6 - isodow({{0}})) % 7 + 1 AS INTEGER))"
        return b.op(template, DATE, date, nullable=True)

    failure = env.fail_if_ansi(
        DATE, errors.IllegalArgumentException, "ILLEGAL_DAY_OF_WEEK",
        "Illegal input for day of week: ", weekday,
    )  # fmt: skip
    return _by_word(
        weekday, _WEEKDAYS, next_one, b.unless_null(date, b.unless_null(weekday, failure))
    )


@builtin("months_between", takes=[TIMESTAMP, TIMESTAMP, BOOLEAN], defaults=["true"])
def _months_between(env: Env, end: Expr, start: Expr, rounds: Expr = b.TRUE) -> Expr:
    """The part of a month is counted as if each had 31 days."""

    def seconds_into_day(time: Expr) -> Expr:
        midnight = cast(env, cast(env, time, DATE), TIMESTAMP)
        return b.op(f"((epoch_us({{0}}) - epoch_us({{1}})) // {SECOND})", LONG, time, midnight)

    template = (
        "((year({0}) - year({1})) * 12 + month({0}) - month({1}) + CASE WHEN day({0}) = day({1}) "
        "OR ({0} = last_day({0}) AND {1} = last_day({1})) THEN 0e0 "
        "ELSE ((day({0}) - day({1})) * 86400 + {2} - {3}) / 2678400e0 END)"
    )
    dates = (cast(env, time, DATE) for time in (end, start))
    months = b.op(template, DOUBLE, *dates, seconds_into_day(end), seconds_into_day(start))
    rounded = b.op("(floor({0} * 1e8 + 0.5) / 1e8)", DOUBLE, months)
    result = rounded if rounds == b.TRUE else b.unless_null(rounds, b.when(rounds, rounded, months))
    return b.retyped(result, DOUBLE, True)


@builtin("trunc", takes=[DATE, STRING])
def _truncate_date(env: Env, date: Expr, level: Expr) -> Expr:
    def truncated(unit: str) -> Expr:
        return b.op(f"CAST(date_trunc('{unit}', {{0}}) AS DATE)", DATE, date, nullable=True)

    return _by_word(level, _DATE_LEVELS, truncated, b.literal(None, DATE))


@builtin("date_trunc", takes=[STRING, TIMESTAMP])
def _truncate_time(env: Env, level: Expr, time: Expr) -> Expr:
    def truncated(unit: str) -> Expr:
        template = f"date_trunc('{unit}', {{0}})"
        if unit.endswith("second"):
            return b.op(template, TIMESTAMP, time, nullable=True)
        clock = b.op(template, b.TIMESTAMP_NTZ, clock_of(env, time), nullable=True)
        if unit in _DATE_LEVELS.values():
            return zones.to_instant(clock, env.zone)
        return zones.to_instant_like(clock, time, env.zone)

    return _by_word(level, _TIME_LEVELS, truncated, b.literal(None, TIMESTAMP))


def _unit(env: Env, unit: Expr) -> str:
    name = str(constant(env, unit, "a unit")).upper()
    if name not in _MONTHS | _MICROS or (name, env.function) == ("DAYOFYEAR", "timestampdiff"):
        units = ", ".join(_MONTHS | _MICROS)
        env.reject(f"{name} is not one of {units}", "INVALID_PARAMETER_VALUE.DATETIME_UNIT")
    return name


@builtin("timestampadd", takes=[STRING, LONG, ANY_TIMESTAMP])
def _add_units(env: Env, unit: Expr, count: Expr, time: Expr) -> Expr:
    name = _unit(env, unit)
    kind = t.YearMonthIntervalType() if name in _MONTHS else t.DayTimeIntervalType()
    template = f"CAST({{0}} * {(_MONTHS | _MICROS)[name]} AS {b.sql_type(kind)})"
    return moved(env, time, b.op(template, kind, count, can_raise=True))


@builtin("timestampdiff", takes=[STRING, TIMESTAMP])
def _units_between(env: Env, unit: Expr, start: Expr, end: Expr) -> Expr:
    """Count the whole units between the two readings of the clock."""
    name, clocks = _unit(env, unit), (clock_of(env, start), clock_of(env, end))
    if name in _MICROS:
        return b.op(f"((epoch_us({{1}}) - epoch_us({{0}})) // {_MICROS[name]})", LONG, *clocks)
    return b.op(f"({{0}} // {_MONTHS[name]})", LONG, whole_months(*clocks))


def whole_months(start: Expr, end: Expr) -> Expr:
    """Java counts the last day only if it is whole, and then compares the days of the month."""
    later, earlier = (f"CAST({{1}} AS TIME) {symbol} CAST({{0}} AS TIME)" for symbol in "><")
    template = (
        "(CAST({1} AS DATE) + CASE WHEN CAST({1} AS DATE) > CAST({0} AS DATE) "
        f"AND {earlier} THEN -1 WHEN CAST({{1}} AS DATE) < CAST({{0}} AS DATE) "
        f"AND {later} THEN 1 ELSE 0 END)"
    )
    months = "((year({1}) - year({0})) * 12 + month({1}) - month({0}))"
    last = b.op(template, DATE, start, end)
    return b.op(f"(({months} * 32 + day({{1}}) - day({{0}})) // 32)", LONG, start, last)
