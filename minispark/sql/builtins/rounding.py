"""Rounds numbers, to Spark's values and Spark's types."""

from __future__ import annotations

from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, ROUND_HALF_UP

from .. import errors
from .. import types as t
from ..expressions import build as b
from ..expressions.build import DOUBLE, INT, LONG, Env, sql_type
from ..expressions.casts import cast, wrapped
from ..expressions.coercion import INTEGRAL, as_decimal, bounded
from ..expressions.typed import Expr
from ..kernels import maths
from ..types import DataType
from .registry import builtin, constant

_MODES = {
    "round": ROUND_HALF_UP, "bround": ROUND_HALF_EVEN, "ceil": ROUND_CEILING,
    "ceiling": ROUND_CEILING, "floor": ROUND_FLOOR,
}  # fmt: skip
_DECIMALS: dict[DataType, DataType] = {b.FLOAT: t.DecimalType(14, 7), DOUBLE: t.DecimalType(30, 15)}
_ZERO = b.literal(0, INT)


def _places(env: Env, scale: Expr) -> int | None:
    if scale.references:
        env.reject("the scale must be a constant", "DATATYPE_MISMATCH.NON_FOLDABLE_INPUT")
    places: int | None = constant(env, scale, "a scale")
    return places


@builtin("round", "bround", takes=[t.NumericType, INT], defaults=["0"])
def _round(env: Env, value: Expr, scale: Expr = _ZERO) -> Expr:
    kind, places = value.type, _places(env, scale)
    if places is None:
        return b.literal(None, _rounded_type(kind, 0) if isinstance(kind, t.DecimalType) else kind)
    if isinstance(kind, t.DecimalType):
        result = _decimal(env, value, places)
    elif kind in INTEGRAL:
        result = value if places >= 0 else _whole(env, value, places)
    else:
        double = b.let(cast(env, value, DOUBLE), lambda number: _double(env, number, places))
        result = cast(env, double, kind)
    return b.retyped(result, result.type, True)


def _double(env: Env, value: Expr, places: int) -> Expr:
    """Round the digits that the number prints with, as Spark does, without printing it.

    A number prints as a half exactly when it is the double nearest to that half, provided that the
    half has at most 15 digits. One division of exact numbers gives that double.
    """
    mode = _MODES[env.function]
    slow = b.kernel(maths.round_double, DOUBLE, value, constants=(mode, places))
    slow = b.when(b.test("isfinite({0})", value), slow, value)
    if abs(places) > 14:
        return slow
    up, down = (f"{symbol} 1e{abs(places)}" for symbol in ("*/" if places >= 0 else "/*"))
    whole = f"floor(abs({{0}}) {up})"
    half = f"({whole} + 0.5e0) {down}"
    at_half = "1" if mode == ROUND_HALF_UP else f"{whole} % 2"
    step = (
        f"CASE WHEN abs({{0}}) > {half} THEN 1 WHEN abs({{0}}) = {half} THEN {at_half} ELSE 0 END"
    )
    # Adding zero turns -0.0 into 0.0.
    quick = b.op(f"(sign({{0}}) * ({whole} + {step}) {down} + 0e0)", DOUBLE, value)
    return b.when(b.test(f"(abs({{0}}) >= 1e{14 - max(places, 0)})", value), slow, quick)


def _whole(env: Env, value: Expr, places: int) -> Expr:
    sizes = _MODES[env.function], places, 38, 0
    wide = b.kernel(maths.round_exact, t.DecimalType(38, 0), value, constants=sizes)
    if not env.ansi:
        return wrapped(wide, value.type)
    attempt = b.op(f"TRY_CAST({{0}} AS {sql_type(value.type)})", value.type, wide)
    return _or_overflow(env, value, attempt, "ARITHMETIC_OVERFLOW")


def _or_overflow(env: Env, value: Expr, attempt: Expr, condition: str) -> Expr:
    failure = env.fail(
        attempt.type, errors.ArithmeticException, condition, f"{env.function} of ",
        b.native_cast(value, b.STRING), f" does not fit in {b.type_name(attempt.type)}",
    )  # fmt: skip
    return b.first_present(attempt, b.unless_null(value, failure))


def _rounded_type(kind: t.DecimalType, places: int) -> t.DecimalType:
    whole, scale = kind.precision - kind.scale + 1, min(kind.scale, max(places, 0))
    return bounded(max(whole + scale, 1 - places), scale)


def _decimal(env: Env, value: Expr, places: int) -> Expr:
    source, mode = as_decimal(value.type), _MODES[env.function]
    kind = _rounded_type(source, places)
    if places >= source.scale:
        return b.native_cast(value, kind)
    if places >= 0 and mode == ROUND_HALF_UP:
        return b.op(f"CAST(round({{0}}, {places:d}) AS {sql_type(kind)})", kind, value)
    sizes = mode, places, kind.precision, kind.scale
    attempt = b.kernel(maths.round_exact, kind, value, constants=sizes)
    return _or_overflow(env, value, attempt, "NUMERIC_VALUE_OUT_OF_RANGE.WITHOUT_SUGGESTION")


def _toward(name: str, alone: str) -> None:
    def shown(*texts: str) -> str:
        return f"{alone if len(texts) == 1 else name}({', '.join(texts)})"

    builtin(name, takes=[t.NumericType, INT], shown=shown)(_ceil_or_floor)


def _ceil_or_floor(env: Env, value: Expr, scale: Expr | None = None) -> Expr:
    kind, function = value.type, env.function.removesuffix("ing")
    if scale is not None:
        places = _places(env, scale)
        if places is None:
            env.reject("the scale cannot be null", "INVALID_PARAMETER_VALUE.NULL")
        result = _decimal(env, cast(env, value, _DECIMALS.get(kind) or as_decimal(kind)), places)
    elif isinstance(kind, t.DecimalType):
        whole = bounded(kind.precision - kind.scale + (kind.scale > 0), 0)
        result = b.op(f"CAST({function}({{0}}) AS {sql_type(whole)})", whole, value)
    elif kind in INTEGRAL:
        result = cast(env, value, LONG)
    else:
        result = b.let(cast(env, value, DOUBLE), lambda number: _long(env, function, number))
    return b.retyped(result, result.type, True)


def _long(env: Env, function: str, value: Expr) -> Expr:
    result = cast(env.with_ansi(False), b.op(f"{function}({{0}})", DOUBLE, value), LONG)
    if not env.ansi:
        return result
    overflow = _or_overflow(env, value, b.literal(None, LONG), "ARITHMETIC_OVERFLOW")
    is_outside = b.test("(({0} >= 2e0 ** 63 OR {0} < -(2e0 ** 63)) AND NOT isnan({0}))", value)
    return b.when(is_outside, overflow, result)


_toward("ceil", "CEIL")
_toward("ceiling", "ceiling")
_toward("floor", "FLOOR")


@builtin("rint", takes=[DOUBLE])
def _rint(env: Env, value: Expr) -> Expr:
    template = "(CASE WHEN abs({0} - trunc({0})) = 0.5 THEN 2 * round({0} / 2) ELSE round({0}) END)"
    return b.op(template, DOUBLE, value, nullable=True)
