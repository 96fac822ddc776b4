"""Comparisons, logic, tests for null, and the functions that choose among their arguments."""

from __future__ import annotations

from decimal import Decimal
from functools import reduce

from .. import errors
from .. import types as t
from ..expressions import build as b
from ..expressions.build import BOOLEAN, DOUBLE, STRING, Env
from ..expressions.casts import cast
from ..expressions.coercion import INTEGRAL, common_type
from ..expressions.literals import decimal_type
from ..expressions.typed import Expr, Literal, Op
from .registry import builtin, implicit, orderable, unified

COMPARISONS = {symbol: f"({{0}} {symbol} {{1}})" for symbol in ("=", "<", "<=", ">", ">=")}


def comparable(env: Env, left: Expr, right: Expr) -> tuple[Expr, Expr]:
    """Cast the two sides of a comparison to one type."""
    left, right = beside_decimal(left, right), beside_decimal(right, left)
    kinds = left.type, right.type
    kind = common_type(env, kinds)
    if not env.ansi and left.type != right.type:
        other = right.type if left.type in (STRING, BOOLEAN) else left.type
        if STRING in kinds and isinstance(other, t.AtomicType):
            other = right.type if left.type == STRING else left.type
            kind = DOUBLE if isinstance(other, t.DecimalType) else other
        elif BOOLEAN in kinds and isinstance(other, t.NumericType):
            kind = other
    if kind is None and b.sql_type(left.type) == b.sql_type(right.type):  # Only names differ.
        kind = left.type if isinstance(left.type, t.StructType | t.ArrayType) else None
    if kind is None:
        names = " and ".join(f'"{b.type_name(kind)}"' for kind in kinds)
        env.reject(
            f'"{left.text}" and "{right.text}" cannot be compared: their types are {names}',
            "DATATYPE_MISMATCH.BINARY_OP_DIFF_TYPES",
        )
    return cast(env, left, kind).named(left.text), cast(env, right, kind).named(right.text)


def beside_decimal(value: Expr, other: Expr) -> Expr:
    """Beside a decimal, a whole literal has only the digits that it needs."""
    is_whole = isinstance(value, Literal) and value.type in INTEGRAL and value.value is not None
    if not is_whole or not isinstance(other.type, t.DecimalType):
        return value
    assert isinstance(value, Literal)
    number = Decimal(value.value)
    return b.literal(number, decimal_type(number)).named(value.text)


def _comparison(symbol: str) -> None:
    @builtin(symbol, shown=f"({{0}} {symbol} {{1}})")
    def compare(env: Env, left: Expr, right: Expr) -> Expr:
        pair = comparable(env, left, right)
        ordered = [orderable(env, side) for side in pair]
        return b.test(COMPARISONS[symbol], *(pair if symbol == "=" else ordered))


for _symbol in COMPARISONS:
    _comparison(_symbol)


def equal(env: Env, left: Expr, right: Expr) -> Expr:
    return b.test(b.EQUAL, *comparable(env, left, right))


@builtin("!=", shown="(NOT ({0} = {1}))")
def _differs(env: Env, left: Expr, right: Expr) -> Expr:
    return b.test(b.NOT, equal(env, left, right))


@builtin("<=>", shown="({0} <=> {1})")
@builtin("equal_null")
def same(env: Env, left: Expr, right: Expr) -> Expr:
    return b.op(b.SAME, BOOLEAN, *comparable(env, left, right), nullable=False)


@builtin("and", takes=[BOOLEAN], shown="({0} AND {1})")
def _and(env: Env, left: Expr, right: Expr) -> Expr:
    return b.both(left, right)


@builtin("or", takes=[BOOLEAN], shown="({0} OR {1})")
def _or(env: Env, left: Expr, right: Expr) -> Expr:
    return b.either(left, right)


@builtin("not", takes=[BOOLEAN], shown="(NOT {0})")
def _not(env: Env, value: Expr) -> Expr:
    return b.test(b.NOT, value)


@builtin("between")
def _between(env: Env, value: Expr, low: Expr, high: Expr) -> Expr:
    above = b.test(COMPARISONS[">="], *map(b.sortable, comparable(env, value, low)))
    return b.both(above, b.test(COMPARISONS["<="], *map(b.sortable, comparable(env, value, high))))


@builtin("in", shown=lambda value, *listed: f"({value} IN ({', '.join(listed)}))")
def _in(env: Env, value: Expr, *listed: Expr) -> Expr:
    if not listed:
        return b.FALSE
    if isinstance(value.type, t.StructType):  # A tuple's fields have other names.
        pairs = (comparable(env, value, each) for each in listed)
        return reduce(b.either, (b.test(COMPARISONS["="], *pair) for pair in pairs))
    values = unified(env, [value, *listed])
    return Op(BOOLEAN, any(v.nullable for v in values), in_template(len(listed)), args=(*values,))


def in_template(count: int) -> str:
    return f"({{0}} IN ({b.slots(count, start=1)}))"


@builtin("isnull", shown="({0} IS NULL)")
def _is_null(env: Env, value: Expr) -> Expr:
    return b.is_null(value)


@builtin("isnotnull", shown="({0} IS NOT NULL)")
def _is_not_null(env: Env, value: Expr) -> Expr:
    return b.is_not_null(value)


@builtin("isnan", takes=[(DOUBLE, b.FLOAT)])
def _is_nan(env: Env, value: Expr) -> Expr:
    return b.op("coalesce(isnan({0}), FALSE)", BOOLEAN, value, nullable=False)


@builtin("nanvl", takes=[(DOUBLE, b.FLOAT)])
def _nanvl(env: Env, value: Expr, other: Expr) -> Expr:
    first, second = unified(env, [value, other])
    return b.let(first, lambda number: b.when(_is_nan(env, number), second, number))


def _case_name(*texts: str) -> str:
    pairs = (f"WHEN {test} THEN {value}" for test, value in zip(texts[::2], texts[1::2]))  # noqa: B905
    return f"CASE {' '.join(pairs)}{f' ELSE {texts[-1]}' if len(texts) % 2 else ''} END"


@builtin("when", shown=_case_name)
def _when(env: Env, condition: Expr, value: Expr, *more: Expr) -> Expr:
    parts = [condition, value, *more]
    last = parts.pop() if len(parts) % 2 else b.literal(None, b.NULL)
    *parts[1::2], last = unified(env, [*parts[1::2], last])
    for at in range(0, len(parts), 2):
        if parts[at].type not in (BOOLEAN, b.NULL):
            env.reject(f'the condition "{parts[at].text}" is not a BOOLEAN')
        parts[at] = implicit(env, parts[at], BOOLEAN)
    return b.when(*parts, last)


@builtin("if", shown="(IF({0}, {1}, {2}))")
def _if(env: Env, condition: Expr, value: Expr, other: Expr) -> Expr:
    return _when(env, condition, value, other)


@builtin("coalesce")
def _coalesce(env: Env, first: Expr, *others: Expr) -> Expr:
    return b.first_present(*unified(env, [first, *others]))


@builtin("nvl", "ifnull")
def _nvl(env: Env, value: Expr, other: Expr) -> Expr:
    return _coalesce(env, value, other)


@builtin("nvl2")
def _nvl2(env: Env, value: Expr, if_present: Expr, if_null: Expr) -> Expr:
    return _when(env, b.is_not_null(value), if_present, if_null)


@builtin("nullif")
def _null_if(env: Env, value: Expr, other: Expr) -> Expr:
    return b.let(value, lambda v: b.when(equal(env, v, other), b.literal(None, v.type), v))


@builtin("nullifzero")
def _null_if_zero(env: Env, value: Expr) -> Expr:
    return _null_if(env, value, b.literal(0, b.INT))


@builtin("zeroifnull")
def _zero_if_null(env: Env, value: Expr) -> Expr:
    return _coalesce(env, value, b.literal(0, b.INT))


@builtin("greatest", "least")
def _extreme(env: Env, first: Expr, second: Expr, *others: Expr) -> Expr:
    values = unified(env, [first, second, *others], strings=False)
    if orderable(env, values[0]) is not values[0]:
        keyed = [b.let(value, _with_key) for value in values]
        return b.field_of(_native_extreme(env, keyed), 1)
    return _native_extreme(env, values)


def _with_key(value: Expr) -> Expr:
    return b.unless_null(value, b.struct_of(["key", "value"], [b.sortable(value), value]))


def _native_extreme(env: Env, values: list[Expr]) -> Expr:
    template, nullable = f"{env.function}({b.slots(len(values))})", all(v.nullable for v in values)
    return b.op(template, values[0].type, *values, nullable=nullable)


@builtin(
    "raise_error",
    takes=[STRING],
    shown="raise_error(USER_RAISED_EXCEPTION, map(errorMessage, {0}))",
)
def _raise_error(env: Env, message: Expr) -> Expr:
    failure = env.fail(b.NULL, errors.SparkRuntimeException, "USER_RAISED_EXCEPTION", message)
    return b.retyped(failure, b.NULL, True)


def _assertion_name(test: str, message: str | None = None) -> str:
    return f"assert_true({test}, {message or repr(test) + ' is not true!'})"


@builtin("assert_true", takes=[BOOLEAN, STRING], shown=_assertion_name)
def _assert_true(env: Env, condition: Expr, message: Expr | None = None) -> Expr:
    message = message or b.literal(f"'{condition.text}' is not true!", STRING)
    return b.when(condition, b.literal(None, b.NULL), _raise_error(env, message))


@builtin("typeof")
def _type_of(env: Env, value: Expr) -> Expr:
    return b.literal(value.type.simpleString(), STRING)
