"""Lists the whole numbers, the dates or the timestamps between two bounds."""

from __future__ import annotations

from ... import errors
from ... import types as t
from ...expressions import build as b
from ...expressions.build import DATE, INT, LONG, STRING, TIMESTAMP, TIMESTAMP_NTZ, Env
from ...expressions.casts import cast
from ...expressions.typed import Expr
from ...kernels import times
from ..registry import builtin, unified
from .clocks import DAY, SECOND, days_of, micros_of, of_days, of_micros

_STEP_PARTS: dict[type, tuple[str, str, str]] = {
    t.YearMonthIntervalType: ("CAST({0} AS BIGINT)", "0::BIGINT", "0::BIGINT"),
    t.DayTimeIntervalType: ("0::BIGINT", f"({{0}} // {DAY})", f"({{0}} % {DAY})"),
    t.CalendarIntervalType: (
        "(12 * year({0}) + month({0}))",
        "day({0})",
        f"((60 * hour({{0}}) + minute({{0}})) * {60 * SECOND} + microsecond({{0}}))",
    ),
}
"""A step's months, days and microseconds."""


@builtin("sequence")
def _sequence(env: Env, start: Expr, stop: Expr, step: Expr | None = None) -> Expr:
    if isinstance(start.type, t.DatetimeType) or isinstance(stop.type, t.DatetimeType):
        first, last = unified(env, [start, stop])
        return _of_times(env, first, last, step)
    bounds = unified(env, [start, stop, step] if step else [start, stop])
    if not isinstance(bounds[0].type, t.IntegralType):
        env.reject(
            "it takes whole numbers, dates or timestamps",
            "DATATYPE_MISMATCH.SEQUENCE_WRONG_INPUT_TYPES",
        )
    return _of_numbers(env, *bounds)


def _of_numbers(env: Env, start: Expr, stop: Expr, step: Expr | None = None) -> Expr:
    kind = t.ArrayType(start.type, False)
    series = f"CAST(generate_series({{0}}, {{1}}, %s) AS {b.sql_type(kind)})"
    if step is None:
        return b.op(series % "CASE WHEN {0} <= {1} THEN 1 ELSE -1 END", kind, start, stop)
    failure = env.fail(
        kind, errors.IllegalArgumentException, "_LEGACY_ERROR_TEMP_3243",
        "Illegal sequence boundaries: the step does not lead from ", b.native_cast(start, STRING),
        " to ", b.native_cast(stop, STRING),
    )  # fmt: skip
    template = (
        "(CASE WHEN ({0} < {1} AND {2} <= 0) OR ({0} > {1} AND {2} >= 0) THEN {3} "
        f"ELSE {series % 'CASE WHEN {2} = 0 THEN 1 ELSE {2} END'} END)"
    )
    return b.op(template, kind, start, stop, step, failure)


def _of_times(env: Env, start: Expr, stop: Expr, step: Expr | None) -> Expr:
    kind = start.type
    if step is None:
        template = f"(CASE WHEN {{0}} <= {{1}} THEN {DAY} ELSE -{DAY} END)"
        step = b.op(template, t.DayTimeIntervalType(0, 0), start, stop)
    if type(step.type) not in _STEP_PARTS:
        env.reject(
            "the step between dates or timestamps must be an interval",
            "DATATYPE_MISMATCH.SEQUENCE_WRONG_INPUT_TYPES",
        )
    parts = [b.op(template, LONG, step) for template in _STEP_PARTS[type(step.type)]]
    if kind == DATE and step.type == t.DayTimeIntervalType(0, 0):
        days = b.native_cast(parts[1], INT)
        numbers = _of_numbers(env, days_of(env, start), days_of(env, stop), days)
        return b.each(numbers, lambda number: of_days(env, number))
    between = TIMESTAMP if kind == DATE else kind
    bounds = (micros_of(cast(env, bound, between)) for bound in (start, stop))
    constants = ["UTC" if kind == TIMESTAMP_NTZ else env.zone, kind == DATE]
    found = b.kernel(times.sequence, t.ArrayType(LONG, False), *bounds, *parts, constants=constants)
    return b.each(found, lambda micros: cast(env, of_micros(micros, between), kind))
