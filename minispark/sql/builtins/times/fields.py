"""Takes the fields from dates, timestamps and intervals, and makes those of their fields."""

from __future__ import annotations

from ... import errors
from ... import types as t
from ...expressions import build as b
from ...expressions.build import BYTE, DATE, INT, LONG, STRING, TIMESTAMP_NTZ, Env
from ...expressions.typed import Expr, KernelCall
from ...kernels import times
from ..registry import builtin, call, constant, implicit
from .clocks import ANY_TIMESTAMP, DAY, SECOND, clock_of, instant_in

_OF_DATE = {
    "year": "year({0})", "quarter": "quarter({0})", "month": "month({0})", "day": "day({0})",
    "dayofmonth": "day({0})", "dayofweek": "dayofweek({0}) + 1", "weekday": "isodow({0}) - 1",
    "dayofyear": "dayofyear({0})", "weekofyear": "weekofyear({0})",
}  # fmt: skip
_FIELDS = {
    spelling: field
    for field, spellings in {
        "year": "y years yr yrs", "yearofweek": "", "quarter": "qtr", "month": "mon mons months",
        "week": "w weeks", "day": "d days", "dayofweek": "dow", "dayofweek_iso": "dow_iso",
        "doy": "", "hour": "h hours hr hrs", "minute": "m min mins minutes",
        "second": "s sec seconds secs",
    }.items()
    for spelling in (field, *spellings.split())
}  # fmt: skip
_EXTRACTED = _OF_DATE | {
    "yearofweek": "isoyear({0})", "week": "weekofyear({0})", "dayofweek_iso": "isodow({0})",
    "doy": "dayofyear({0})",
}  # fmt: skip
_SECONDS = t.DecimalType(8, 6)
_OF_INTERVAL: dict[type, dict[str, str]] = {
    t.YearMonthIntervalType: {"year": "{0} // 12", "month": "{0} % 12"},
    t.DayTimeIntervalType: {
        "day": f"{{0}} // {DAY}",
        "hour": f"{{0}} // {3600 * SECOND} % 24",
        "minute": f"{{0}} // {60 * SECOND} % 60",
        "second": f"{{0}} % {60 * SECOND}",
    },
    t.CalendarIntervalType: {
        "year": "year({0})", "month": "month({0})", "day": "day({0}) + hour({0}) // 24",
        "hour": "hour({0}) % 24", "minute": "minute({0})", "second": "microsecond({0})",
    },
}  # fmt: skip


@builtin(*_OF_DATE, takes=[DATE])
def _of_date(env: Env, date: Expr) -> Expr:
    return b.op(f"CAST({_OF_DATE[env.function]} AS INTEGER)", INT, date)


@builtin("hour", "minute", "second", takes=[ANY_TIMESTAMP])
def _of_clock(env: Env, time: Expr) -> Expr:
    return b.op(f"CAST({env.function}({{0}}) AS INTEGER)", INT, clock_of(env, time))


@builtin("dayname", "monthname", takes=[DATE])
def _name(env: Env, date: Expr) -> Expr:
    return b.op(f"left({env.function}({{0}}), 3)", STRING, date)


@builtin("extract", "datepart", shown="{name}({0} FROM {1})")
@builtin("date_part")
def _extract(env: Env, field: Expr, source: Expr) -> Expr:
    if field.references or field.type not in (STRING, b.NULL):
        env.reject("the field must be a constant string", "NON_FOLDABLE_ARGUMENT")
    if (written := constant(env, field, "a field")) is None:
        return b.literal(None, b.DOUBLE)
    name, kind = _FIELDS.get(written.lower(), ""), source.type
    parts = _OF_INTERVAL.get(type(kind))
    present = list(parts or _FIELDS.values())
    if isinstance(kind, t.AnsiIntervalType):
        present = present[kind.startField : kind.endField + 1]
    if name not in present:
        env.reject(f'a "{b.type_name(kind)}" has no field `{written}`', "INVALID_EXTRACT_FIELD")
    if name == "second":
        source = source if parts else clock_of(env, implicit(env, source, ANY_TIMESTAMP))
        micros = parts[name] if parts else "microsecond({0})"
        template = f"CAST(CAST({micros} AS DECIMAL(8,0)) * 0.000001 AS DECIMAL(8,6))"
        return b.op(template, _SECONDS, source)
    if parts:
        result = INT if name in ("year", "day") else BYTE
        return b.op(f"CAST({parts[name]} AS {b.sql_type(result)})", result, source)
    if name in ("hour", "minute"):
        return call(env, name, source)
    return b.op(f"CAST({_EXTRACTED[name]} AS INTEGER)", INT, implicit(env, source, DATE))


def _checked(env: Env, attempt: Expr, *fields: Expr) -> Expr:
    """In ANSI mode, raise an error where `attempt` has made a null of fields that are not null."""
    if not env.ansi or env.function.startswith("try_"):
        return b.retyped(attempt, attempt.type, True)
    texts = b.op(f"concat_ws(', ', {b.slots(len(fields))})", STRING, *fields)
    failure = env.fail(
        attempt.type, errors.DateTimeException, "DATETIME_FIELD_OUT_OF_BOUNDS.WITH_SUGGESTION",
        "The fields ", texts, f' do not make a valid "{b.type_name(attempt.type)}"',
    )  # fmt: skip
    for field in fields:
        failure = b.unless_null(field, failure)
    return b.first_present(b.retyped(attempt, attempt.type, True), failure)


def _date_or_null(year: Expr, month: Expr, day: Expr) -> Expr:
    # `try` would hide the arguments' own errors, and DuckDB does not let it hold ours.
    valid = "CASE WHEN {0} BETWEEN -5000000 AND 5000000 AND {1} BETWEEN 1 AND 12 THEN {1} END"
    first = b.op(f"make_date({{0}}, {valid}, 1)", DATE, year, month)
    template = "({0} + (CASE WHEN {1} BETWEEN 1 AND day(last_day({0})) THEN {1} END - 1))"
    return b.op(template, DATE, first, day)


@builtin("make_date", takes=[INT])
def _make_date(env: Env, year: Expr, month: Expr, day: Expr) -> Expr:
    return _checked(env, _date_or_null(year, month, day), year, month, day)


@builtin("make_timestamp", "make_timestamp_ltz", "make_timestamp_ntz")
@builtin("try_make_timestamp_ltz", "try_make_timestamp_ntz")
@builtin("try_make_timestamp", shown="{name}({0}, {1}, {2}, {3}, {4}, {5})")
def _make_timestamp(env: Env, first: Expr, *others: Expr) -> Expr:
    fields, is_local = [first, *others], env.function.endswith("_ntz")
    if len(fields) <= 3:
        env.refuse(f"{env.function} of a date and a TIME", "give it six numbers")
    if len(fields) not in (6, 7 - is_local):
        env.reject(f"it cannot take {len(fields)} arguments", "WRONG_NUM_ARGS.WITHOUT_SUGGESTION")
    year, month, day, hour, minute = (implicit(env, field, INT) for field in fields[:5])
    seconds = implicit(env, fields[5], t.DecimalType(16, 6))
    template = (
        "(CASE WHEN {1} BETWEEN 0 AND 23 AND {2} BETWEEN 0 AND 59 AND {3} BETWEEN 0 AND 60 THEN "
        f"CAST({{0}} AS TIMESTAMP) + to_microseconds(({{1}} * 60::BIGINT + {{2}}) * {60 * SECOND} "
        f"+ {_micros(3)}) END)"
    )
    attempt = b.op(template, TIMESTAMP_NTZ, _date_or_null(year, month, day), hour, minute, seconds)
    clock = _checked(env, attempt, year, month, day, hour, minute, seconds)
    if is_local:
        return clock
    zone = implicit(env, fields[6], STRING) if fields[6:] else b.literal(env.zone, STRING)
    instant = instant_in(clock, zone)
    if instant.has(KernelCall) and fields[6:] and (not env.ansi or env.function.startswith("try_")):
        is_zone = b.kernel(times.is_zone, b.BOOLEAN, zone)
        return b.when(is_zone, instant, b.literal(None, instant.type))
    return instant


def _micros(slot: int) -> str:
    return f"CAST(CAST({{{slot}}} AS DECIMAL(19,6)) * {SECOND}::DECIMAL(7,0) AS BIGINT)"


def _elapsed(*fields: Expr) -> Expr:
    """Add up days, hours, minutes and seconds, as microseconds in 128 bits."""
    template = (
        f"(((CAST({{0}} AS HUGEINT) * 24 + {{1}}) * 60 + {{2}}) * {60 * SECOND} + {_micros(3)})"
    )
    return b.op(template, LONG, *fields)


def _filled(env: Env, fields: tuple[Expr, ...], count: int) -> list[Expr]:
    if len(fields) > count:
        env.reject(f"it takes at most {count} arguments", "WRONG_NUM_ARGS.WITHOUT_SUGGESTION")
    return [*fields, *[b.literal(0, INT)] * (count - len(fields))]


_EXACT_SECONDS = t.DecimalType(18, 6)


@builtin("make_dt_interval", takes=[INT] * 3 + [_EXACT_SECONDS], defaults=[*"000", "0.000000"])
def _make_day_time(env: Env, *fields: Expr) -> Expr:
    micros = _elapsed(*_filled(env, fields, 4))
    return b.op("CAST({0} AS BIGINT)", t.DayTimeIntervalType(), micros, can_raise=True)


@builtin("make_ym_interval", takes=[INT], defaults=["0", "0"])
def _make_year_month(env: Env, *fields: Expr) -> Expr:
    kind = t.YearMonthIntervalType()
    return b.op("({0} * 12 + {1})", kind, *_filled(env, fields, 2), can_raise=True)


@builtin(
    "make_interval", "try_make_interval", takes=[INT] * 6 + [_EXACT_SECONDS],
    defaults=[*"000000", "0.000000"],
)  # fmt: skip
def _make_interval(env: Env, *fields: Expr) -> Expr:
    given = _filled(env, fields, 7)
    is_strict = env.ansi and env.function == "make_interval"
    word = "CAST" if is_strict else "TRY_CAST"
    template = (
        f"(to_months({word}({{0}} * 12::BIGINT + {{1}} AS INTEGER)) + "
        f"to_days({word}({{2}} * 7::BIGINT + {{3}} AS INTEGER)) + "
        f"to_microseconds({word}({{4}} AS BIGINT)))"
    )
    args = *given[:4], _elapsed(b.literal(0, INT), *given[4:])
    nullable = None if is_strict else True
    return b.op(template, t.CalendarIntervalType(), *args, nullable=nullable, can_raise=is_strict)
