"""The arithmetic and bitwise operators, on numbers, dates, timestamps and intervals."""

from __future__ import annotations

from collections.abc import Callable

from .. import errors
from .. import types as t
from ..expressions import build as b
from ..expressions.build import DOUBLE, LONG, STRING, Env, sql_type
from ..expressions.casts import cast, wrapped
from ..expressions.coercion import INTEGRAL, adjusted, as_decimal, common_type
from ..expressions.typed import Expr, Literal
from ..kernels import decimals
from . import time_arithmetic
from .predicates import beside_decimal
from .registry import builtin, unified

_INTERVALS = (t.AnsiIntervalType, t.CalendarIntervalType)
_TIMES = (t.DatetimeType, *_INTERVALS)


def _operator(symbol: str, *names: str, tried: str = "") -> None:
    @builtin(symbol, *names, shown=f"({{0}} {symbol} {{1}})")
    def apply(env: Env, left: Expr, right: Expr) -> Expr:
        return calculate(env, symbol, left, right)

    def attempt(env: Env, left: Expr, right: Expr) -> Expr:
        result = calculate(env.with_ansi(False), symbol, left, right, is_try=True)
        return b.retyped(result, result.type, True)

    if tried:
        builtin(tried)(attempt)


_operator("+", tried="try_add")
_operator("-", tried="try_subtract")
_operator("*", tried="try_multiply")
_operator("/", tried="try_divide")
_operator("%", tried="try_mod")
_operator("div")


@builtin("mod")
def _mod(env: Env, left: Expr, right: Expr) -> Expr:
    return calculate(env, "%", left, right)


@builtin("pmod")
def _positive_remainder(env: Env, left: Expr, right: Expr) -> Expr:
    def adjust(rest: Expr) -> Expr:
        moved = calculate(env, "%", calculate(env.with_ansi(False), "+", rest, right), right)
        return b.when(b.test("({0} < 0)", rest), cast(env, moved, rest.type), rest)

    return b.let(calculate(env, "%", left, right), adjust)


def calculate(env: Env, symbol: str, left: Expr, right: Expr, is_try: bool = False) -> Expr:
    if isinstance(left.type, _TIMES) or isinstance(right.type, _TIMES):
        result = time_arithmetic.calculate(env, symbol, left, right)
        if result is not None:
            return result
    left, right = _numbers(env, symbol, left, right)
    if isinstance(left.type, t.DecimalType):
        return _unless_by_zero(env, symbol, left, right, lambda x, y: _decimal(env, symbol, x, y))
    kind = left.type
    if symbol == "div" and not env.ansi:  # The least long over -1 overflows.
        exact = "(CAST({0} AS HUGEINT) // {1})"
        return _unless_by_zero(
            env, symbol, left, right, lambda x, y: wrapped(b.op(exact, kind, x, y), kind)
        )
    if symbol in ("/", "%", "div"):
        template = f"({{0}} {'//' if symbol == 'div' else symbol} {{1}})"
        return _unless_by_zero(env, symbol, left, right, lambda x, y: b.op(template, kind, x, y))
    plain = f"({{0}} {symbol} {{1}})"
    if kind not in INTEGRAL or env.ansi:
        return b.op(plain, kind, left, right, can_raise=kind in INTEGRAL)
    if is_try:
        return _on_values(left, right, lambda x, y: _tried(plain, kind, x, y))
    wide = b.op(f"(CAST({{0}} AS HUGEINT) {symbol} {{1}})", kind, left, right)
    return wrapped(wide, kind)


def _numbers(env: Env, symbol: str, left: Expr, right: Expr) -> tuple[Expr, Expr]:
    """Cast both sides to one type of number, or each to a decimal of its own size."""
    left, right = beside_decimal(left, right), beside_decimal(right, left)
    kinds = [DOUBLE if v.type == STRING and not env.ansi else v.type for v in (left, right)]
    kind = common_type(env, kinds)
    if kind == b.NULL or (kind == STRING and b.NULL in kinds):
        kind = DOUBLE
    is_whole = isinstance(kind, t.IntegralType | t.DecimalType)
    if not isinstance(kind, t.NumericType) or (symbol == "div" and not is_whole):
        names = " and ".join(f'"{b.type_name(side.type)}"' for side in (left, right))
        env.reject(
            f'"({left.text} {symbol} {right.text})" cannot be computed from the types {names}',
            "DATATYPE_MISMATCH.BINARY_OP_" + ("WRONG_TYPE" if len({*kinds}) == 1 else "DIFF_TYPES"),
        )
    if isinstance(kind, t.DecimalType):
        left, right = (
            cast(env, side, kind if side.type == b.NULL else as_decimal(side.type))
            for side in (left, right)
        )
        return left, right
    kind = {"/": DOUBLE, "div": LONG}.get(symbol, kind)
    return cast(env, left, kind), cast(env, right, kind)


def _on_values(left: Expr, right: Expr, body: Callable[[Expr, Expr], Expr]) -> Expr:
    return b.let(left, lambda x: b.let(right, lambda y: body(x, y)))


def _tried(template: str, kind: t.DataType, left: Expr, right: Expr) -> Expr:
    """Give a null where the template overflows."""
    return b.op(f"try({template})", kind, left, right, nullable=True)


def _unless_by_zero(
    env: Env, symbol: str, left: Expr, right: Expr, divide: Callable[[Expr, Expr], Expr]
) -> Expr:
    if symbol in "+-*":
        return divide(left, right)

    def guarded(dividend: Expr, divisor: Expr) -> Expr:
        result = divide(dividend, divisor)
        condition, tried = ("REMAINDER", "try_mod") if symbol == "%" else ("DIVIDE", "try_divide")
        failure = env.fail_if_ansi(
            result.type, errors.ArithmeticException, f"{condition}_BY_ZERO",
            f"Division by zero. Use {tried} to get NULL where the divisor is 0",
        )  # fmt: skip
        by_zero = b.unless_null(dividend, failure) if env.ansi else failure
        return b.when(b.test("({0} = 0)", divisor), by_zero, result)

    is_safe = isinstance(right, Literal) and right.value
    result = divide(left, right) if is_safe else _on_values(left, right, guarded)
    return b.retyped(result, result.type, True)


def decimal_result(symbol: str, left: t.DecimalType, right: t.DecimalType) -> tuple[int, int]:
    """Return the precision and the scale of the result, before they are cut to 38 digits."""
    wholes = left.precision - left.scale, right.precision - right.scale
    scale = max(left.scale, right.scale)
    if symbol in "+-":
        return max(wholes) + scale + 1, scale
    if symbol == "*":
        return left.precision + right.precision + 1, left.scale + right.scale
    if symbol == "%":
        return min(wholes) + scale, scale
    scale = 0 if symbol == "div" else max(6, left.scale + right.precision + 1)
    return max(wholes[0] + right.scale + scale, 1), scale


def _decimal(env: Env, symbol: str, left: Expr, right: Expr) -> Expr:
    sizes = decimal_result(symbol, as_decimal(left.type), as_decimal(right.type))
    kind = adjusted(*sizes)
    if symbol in "+-*" and sizes[0] <= 38:  # No value can overflow.
        width = sizes[0] if symbol in "+-" else max(sizes[0], 19 if sizes[0] > 18 else 0)
        own = sizes[1] if symbol in "+-" else as_decimal(left.type).scale
        template = f"CAST(CAST({{0}} AS DECIMAL({width},{own})) {symbol} {{1}} AS {sql_type(kind)})"
        return b.op(template, kind, left, right, nullable=True)
    result = decimal_of_type(env, symbol, left, right, kind)
    return cast(env, result, LONG) if symbol == "div" else result


def decimal_of_type(env: Env, symbol: str, left: Expr, right: Expr, kind: t.DecimalType) -> Expr:
    """Compute with DuckDB's 128 bits, and in Python for the rows that need more."""
    first, second = as_decimal(left.type), as_decimal(right.type)
    widened = f"CAST({{0}} AS DECIMAL(38,{first.scale}))"
    exact = f"({widened} {symbol} {{1}})" if first.scale + second.scale <= 38 else None
    if symbol in ("/", "div"):
        exact = _quotient(first, second, kind.scale, rounds=symbol == "/")
    elif symbol != "*":
        wide = f"DECIMAL(38,{max(first.scale, second.scale)})"
        exact = f"(CAST({{0}} AS {wide}) {symbol} CAST({{1}} AS {wide}))"

    def compute(x: Expr, y: Expr) -> Expr:
        sizes = symbol, kind.precision, kind.scale
        slow = b.kernel(decimals.calculate, kind, x, y, constants=sizes, nullable=True)
        failure = env.fail_if_ansi(
            kind, errors.ArithmeticException, "NUMERIC_VALUE_OUT_OF_RANGE.WITH_SUGGESTION",
            f"The result of {symbol} does not fit in {b.type_name(kind)}",
        )  # fmt: skip
        rest = b.unless_null(x, b.unless_null(y, b.first_present(slow, failure)))
        if exact is None:
            return rest
        return b.first_present(_tried(f"CAST({exact} AS {sql_type(kind)})", kind, x, y), rest)

    return b.retyped(_on_values(left, right, compute), kind, True)


def _quotient(left: t.DecimalType, right: t.DecimalType, scale: int, rounds: bool) -> str | None:
    """Divide as whole numbers, since DuckDB would divide decimals as doubles."""
    shift = scale + right.scale - left.scale
    if not 0 <= shift <= 37 or max(left.scale, right.scale, scale) > 37:
        return None
    dividend, divisor = (
        f"CAST(CAST({slot} AS DECIMAL(38,{kind.scale})) * CAST('{10**kind.scale}' AS DECIMAL(38,0))"
        " AS HUGEINT)"
        for slot, kind in (("{0}", left), ("{1}", right))
    )
    dividend = f"({dividend} * CAST('{10**shift}' AS HUGEINT))"
    if rounds:
        dividend = f"({dividend} + sign({{0}}) * (abs({divisor}) // 2))"
    unit = f"CAST('{'0.' + '1'.rjust(scale, '0') if scale else 1}' AS DECIMAL(38,{scale}))"
    return f"(CAST({dividend} // {divisor} AS DECIMAL(38,0)) * {unit})"


_SIGNED = [(t.NumericType, *_INTERVALS)]


@builtin("negative", takes=_SIGNED)
@builtin("unary-", takes=_SIGNED, shown="(- {0})")
def _negative(env: Env, value: Expr) -> Expr:
    if value.type in INTEGRAL and not env.ansi:
        return wrapped(b.op("(-CAST({0} AS HUGEINT))", value.type, value), value.type)
    return b.op("(-{0})", value.type, value, can_raise=value.type in INTEGRAL)


@builtin("positive", takes=_SIGNED, shown="(+ {0})")
def _positive(env: Env, value: Expr) -> Expr:
    return value


@builtin("abs", takes=[(t.NumericType, t.AnsiIntervalType)])
def _abs(env: Env, value: Expr) -> Expr:
    if value.type in INTEGRAL and not env.ansi:
        return wrapped(b.op("abs(CAST({0} AS HUGEINT))", value.type, value), value.type)
    return b.op("abs({0})", value.type, value, can_raise=value.type in INTEGRAL)


def _bitwise(symbol: str, template: str) -> None:
    @builtin(symbol, takes=[t.IntegralType], shown=f"({{0}} {symbol} {{1}})")
    def apply(env: Env, left: Expr, right: Expr) -> Expr:
        left, right = unified(env, [left, right])
        return b.op(template, left.type, left, right)


_bitwise("&", "({0} & {1})")
_bitwise("|", "({0} | {1})")
_bitwise("^", "xor({0}, {1})")


@builtin("~", takes=[t.IntegralType], shown="~{0}")
def _invert(env: Env, value: Expr) -> Expr:
    return b.op("(~{0})", value.type, value)
