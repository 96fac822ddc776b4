"""The present time, counts since 1970, and conversions between time zones."""

from __future__ import annotations

from ... import errors
from ... import types as t
from ...expressions import build as b
from ...expressions import zones
from ...expressions.build import DATE, INT, LONG, STRING, TIMESTAMP, TIMESTAMP_NTZ, Env
from ...expressions.casts import cast
from ...expressions.typed import Expr, Literal, QueryTime
from ...kernels import times
from ..registry import builtin, implicit

ANY_TIMESTAMP = (TIMESTAMP, TIMESTAMP_NTZ)
SECOND, DAY = 1_000_000, 86_400_000_000
_UNITS = {"seconds": SECOND, "millis": 1000, "micros": 1}


def clock_of(env: Env, time: Expr) -> Expr:
    """Return what the session's clocks show at a timestamp."""
    return zones.to_clock(time, env.zone) if time.type == TIMESTAMP else time


def micros_of(time: Expr) -> Expr:
    return b.op("epoch_us({0})", LONG, time)


def of_micros(micros: Expr, kind: t.DataType = TIMESTAMP) -> Expr:
    return b.op("make_timestamp({0})", kind, micros)


def floored(number: Expr, divisor: int) -> Expr:
    """Divide a BIGINT, rounding down. DuckDB rounds toward zero."""
    template = f"({{0}} // {divisor:d} - CAST({{0}} % {divisor:d} < 0 AS BIGINT))"
    return b.op(template, LONG, number) if divisor > 1 else number


@builtin("current_timestamp", "now")
def now(env: Env) -> Expr:
    return QueryTime(TIMESTAMP, False)


@builtin("current_date", "curdate", shown="current_date()")
def _today(env: Env) -> Expr:
    return cast(env, now(env), DATE)


@builtin("localtimestamp")
def _local_now(env: Env) -> Expr:
    return clock_of(env, now(env))


@builtin("current_timezone")
def _zone(env: Env) -> Expr:
    return b.literal(env.zone, STRING)


@builtin("unix_date", takes=[DATE])
def days_of(env: Env, date: Expr) -> Expr:
    return b.op("CAST({0} - DATE '1970-01-01' AS INTEGER)", INT, date)


@builtin("date_from_unix_date", takes=[INT])
def of_days(env: Env, days: Expr) -> Expr:
    return b.op("(DATE '1970-01-01' + {0})", DATE, days)


@builtin("unix_seconds", "unix_millis", "unix_micros", takes=[TIMESTAMP])
def _count_since_1970(env: Env, time: Expr) -> Expr:
    return floored(micros_of(time), _UNITS[env.function.removeprefix("unix_")])


@builtin("timestamp_millis", "timestamp_micros", takes=[t.IntegralType])
def _of_count(env: Env, count: Expr) -> Expr:
    unit = _UNITS[env.function.removeprefix("timestamp_")]
    return of_micros(b.op(f"(CAST({{0}} AS BIGINT) * {unit})", LONG, count, can_raise=True))


@builtin("timestamp_seconds", takes=[t.NumericType])
def _of_seconds(env: Env, seconds: Expr) -> Expr:
    if isinstance(seconds.type, t.IntegralType):
        return _of_count(env, seconds)
    if not isinstance(seconds.type, t.DecimalType):
        micros = "CAST(trunc(CASE WHEN isfinite({0}) THEN CAST({0} AS DOUBLE) * 1e6 END) AS BIGINT)"
        return of_micros(b.op(micros, LONG, seconds, nullable=True, can_raise=True))
    too_fine = env.fail(
        LONG, errors.ArithmeticException, "ARITHMETIC_OVERFLOW", "Rounding necessary: ",
        b.native_cast(seconds, STRING), " seconds are not a whole number of microseconds",
    )  # fmt: skip
    micros = f"CAST(CAST({{0}} AS DECIMAL(20,6)) * {SECOND}::DECIMAL(7,0) AS BIGINT)"
    template = f"(CASE WHEN round({{0}}, 6) <> {{0}} THEN {{1}} ELSE {micros} END)"
    return of_micros(b.op(template, LONG, seconds, too_fine, can_raise=True))


def _known(zone: Expr) -> str | None:
    """A wrong name is left to the kernel, since it is an error only if a row reaches it."""
    is_known = isinstance(zone, Literal) and zone.value is not None and times.is_zone(zone.value)
    return zone.value if isinstance(zone, Literal) and is_known else None


def clock_in(instant: Expr, zone: Expr) -> Expr:
    if name := _known(zone):
        return zones.to_clock(instant, name)
    return of_micros(b.kernel(times.to_clock, LONG, micros_of(instant), zone), TIMESTAMP_NTZ)


def instant_in(clock: Expr, zone: Expr) -> Expr:
    if name := _known(zone):
        return zones.to_instant(clock, name)
    return of_micros(b.kernel(times.to_instant, LONG, micros_of(clock), zone))


@builtin("from_utc_timestamp", takes=[TIMESTAMP, STRING])
def _from_utc(env: Env, time: Expr, zone: Expr) -> Expr:
    return b.retyped(clock_in(time, zone), TIMESTAMP)


@builtin("to_utc_timestamp", takes=[TIMESTAMP, STRING])
def _to_utc(env: Env, time: Expr, zone: Expr) -> Expr:
    return instant_in(time, zone)


def _conversion_name(*texts: str) -> str:
    return f"convert_timezone({', '.join(('current_timezone()', *texts)[-3:])})"


@builtin("convert_timezone", shown=_conversion_name)
def _convert(env: Env, first: Expr, second: Expr, third: Expr | None = None) -> Expr:
    source, target, time = (first, second, third) if third else (_zone(env), first, second)
    instant = instant_in(implicit(env, time, TIMESTAMP_NTZ), implicit(env, source, STRING))
    return clock_in(instant, implicit(env, target, STRING))
