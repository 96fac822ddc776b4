"""Powers, logarithms, trigonometry, and the functions of the bits and digits of whole numbers."""

from __future__ import annotations

import math

from .. import errors
from .. import types as t
from ..expressions import build as b
from ..expressions.build import BOOLEAN, DOUBLE, INT, LONG, STRING, Env, sql_type
from ..expressions.casts import cast, wrapped
from ..expressions.coercion import BITS
from ..expressions.typed import Expr, Literal
from ..kernels import maths, strict_math
from .registry import Accepted, builtin, call

_SIGN = "(CASE WHEN {0} = 0 OR isnan({0}) THEN {0} ELSE sign({0}) END)"
_AS_IN_DUCKDB = (
    "sqrt", "cbrt", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "tanh", "asinh", "acosh",
    "atanh",
)  # fmt: skip
_OF_A_DOUBLE = {name.upper(): f"{name}({{0}})" for name in _AS_IN_DUCKDB} | {
    "COT": "(1 / tan({0}))",
    "SEC": "(1 / cos({0}))",
    "CSC": "(1 / sin({0}))",
    "DEGREES": "({0} * 57.29577951308232e0)",
    "RADIANS": "({0} * 0.017453292519943295e0)",
    "sign": _SIGN,
    "SIGNUM": _SIGN,
}
"""Each function's template, under the name that Spark gives to its column."""


def _of_a_double(name: str, template: str) -> None:
    @builtin(name.lower(), takes=[DOUBLE], shown=f"{name}({{0}})")
    def apply(env: Env, value: Expr) -> Expr:
        return b.op(template, DOUBLE, value, nullable=True)


for _name, _template in _OF_A_DOUBLE.items():
    _of_a_double(_name, _template)


@builtin("e", shown="E()")
@builtin("pi", shown="PI()")
def _constant(env: Env) -> Expr:
    return b.literal(math.e if env.function == "e" else math.pi, DOUBLE)


def _strict(name: str, *values: Expr) -> Expr:
    return b.kernel(strict_math.apply, DOUBLE, *values, constants=[name], takes_arrays=True)


@builtin("exp", takes=[DOUBLE], shown="EXP({0})")
@builtin("expm1", takes=[DOUBLE], shown="EXPM1({0})")
@builtin("cosh", takes=[DOUBLE], shown="COSH({0})")
def _exponential(env: Env, value: Expr) -> Expr:
    return b.retyped(_strict(env.function, value), DOUBLE, True)


@builtin("ln", takes=[DOUBLE])
@builtin("log2", takes=[DOUBLE], shown="LOG2({0})")
@builtin("log10", takes=[DOUBLE], shown="LOG10({0})")
@builtin("log1p", takes=[DOUBLE], shown="LOG1P({0})")
def _logarithm(env: Env, value: Expr) -> Expr:
    template = f"(CASE WHEN {{0}} > {-1 if env.function == 'log1p' else 0} THEN {{0}} END)"
    return _strict(env.function, b.op(template, DOUBLE, value, nullable=True))


@builtin("log", takes=[DOUBLE], shown=lambda *texts: "LOG({}, {})".format(*("E()", *texts)[-2:]))
def _log(env: Env, first: Expr, second: Expr | None = None) -> Expr:
    """The base, if there is one, comes first."""
    logs = [call(env, "ln", value) for value in (second, first) if value]
    return logs[0] if second is None else b.op("({0} / {1})", DOUBLE, *logs)


@builtin("hypot", takes=[DOUBLE], shown="HYPOT({0}, {1})")
def _hypot(env: Env, x: Expr, y: Expr) -> Expr:
    return _strict("hypot", x, y)


@builtin("atan2", takes=[DOUBLE], shown="ATAN2({0}, {1})")
def _atan2(env: Env, y: Expr, x: Expr) -> Expr:
    """Adding zero turns -0.0 into 0.0, as Spark does."""
    return b.op("atan2({0} + 0e0, {1} + 0e0)", DOUBLE, y, x)


@builtin("pow", takes=[DOUBLE])
@builtin("power", takes=[DOUBLE], shown="POWER({0}, {1})")
def _power(env: Env, base: Expr, exponent: Expr) -> Expr:
    if isinstance(exponent, Literal) and math.isfinite(exponent.value or 0):
        return b.op("pow({0}, {1})", DOUBLE, base, exponent)
    # C says that 1 to any power is 1, and Java only to a finite one.
    is_undefined = "abs({0}) = 1 AND NOT isfinite({1})"
    template = f"(CASE WHEN {is_undefined} THEN CAST('nan' AS DOUBLE) ELSE pow({{0}}, {{1}}) END)"
    return b.op(template, DOUBLE, base, exponent)


@builtin("factorial", takes=[INT])
def _factorial(env: Env, value: Expr) -> Expr:
    template = "CAST(factorial(CASE WHEN {0} BETWEEN 0 AND 20 THEN {0} END) AS BIGINT)"
    return b.op(template, LONG, value, nullable=True)


_MEASURE = (DOUBLE, t.AnsiIntervalType)


@builtin("width_bucket", takes=[_MEASURE, _MEASURE, _MEASURE, LONG])
def _width_bucket(env: Env, value: Expr, start: Expr, end: Expr, count: Expr) -> Expr:
    if len({type(each.type) for each in (value, start, end)}) > 1:
        env.reject("the value and the bounds differ in type", "DATATYPE_MISMATCH.DATA_DIFF_TYPES")
    is_valid = (
        "{3} > 0 AND {3} < 9223372036854775807 AND NOT isnan({0}) AND {1} <> {2} "
        "AND isfinite({1}) AND isfinite({2})"
    )
    bucket = (
        "CASE WHEN CASE WHEN {1} < {2} THEN {0} < {1} ELSE {0} > {1} END THEN 0 "
        "WHEN CASE WHEN {1} < {2} THEN {0} >= {2} ELSE {0} <= {2} END THEN {3} + 1 "
        "ELSE TRY_CAST(trunc({3} * ({0} - {1}) / ({2} - {1})) AS BIGINT) + 1 END"
    )
    doubles = (b.native_cast(each, DOUBLE) for each in (value, start, end))
    return b.op(f"(CASE WHEN {is_valid} THEN {bucket} END)", LONG, *doubles, count, nullable=True)


@builtin("bin", takes=[LONG])
def _bin(env: Env, value: Expr) -> Expr:
    return b.op("bin({0})", STRING, value)


@builtin("conv", takes=[STRING, INT])
def _conv(env: Env, digits: Expr, source: Expr, target: Expr) -> Expr:
    args = digits, source, target
    return b.kernel(maths.convert_base, STRING, *args, constants=[env.ansi], nullable=True)


_SHIFTED: list[Accepted] = [(INT, LONG), INT]


@builtin("shiftleft", takes=_SHIFTED)
@builtin("<<", takes=_SHIFTED, shown="({0} << {1})")
def _shift_left(env: Env, value: Expr, count: Expr) -> Expr:
    """Java uses only the low bits of the count, and drops the bits that leave."""
    factor = f"(CAST(1 AS HUGEINT) << ({{1}} & {BITS[value.type] - 1}))"
    return wrapped(b.op(f"({{0}} * {factor})", value.type, value, count), value.type)


@builtin("shiftright", takes=_SHIFTED)
@builtin(">>", takes=_SHIFTED, shown="({0} >> {1})")
def _shift_right(env: Env, value: Expr, count: Expr) -> Expr:
    return b.op(f"({{0}} >> ({{1}} & {BITS[value.type] - 1}))", value.type, value, count)


@builtin("shiftrightunsigned", takes=_SHIFTED)
@builtin(">>>", takes=_SHIFTED, shown="({0} >>> {1})")
def _shift_right_unsigned(env: Env, value: Expr, count: Expr) -> Expr:
    bits = BITS[value.type]
    template = f"((CAST({{0}} AS HUGEINT) & {2**bits - 1}) >> ({{1}} & {bits - 1}))"
    return wrapped(b.op(template, value.type, value, count), value.type)


@builtin("bit_count")
def _bit_count(env: Env, value: Expr) -> Expr:
    if not isinstance(value.type, t.IntegralType) and value.type not in (BOOLEAN, b.NULL):
        env.reject(f'"{value.text}" is not a whole number or a BOOLEAN')
    return b.op("CAST(bit_count({0}) AS INTEGER)", INT, cast(env, value, LONG))


@builtin("bit_get", "getbit", takes=[t.IntegralType, INT])
def _bit_get(env: Env, value: Expr, position: Expr) -> Expr:
    bits = BITS[value.type]
    failure = env.fail(
        b.BYTE, errors.IllegalArgumentException, "INVALID_PARAMETER_VALUE.BIT_POSITION_RANGE",
        f"The position of a bit must be from 0 to {bits - 1}",
    )  # fmt: skip
    is_outside = b.test(
        f"({{1}} NOT BETWEEN 0 AND {bits - 1} AND {{0}} IS NOT NULL)", value, position
    )
    bit = b.op(f"CAST(({{0}} >> {{1}}) & 1 AS {sql_type(b.BYTE)})", b.BYTE, value, position)
    return b.when(is_outside, failure, bit)
