"""The aggregates. Each is an expression over DuckDB's own, most of which have a known merge."""

from __future__ import annotations

from functools import partial

from .. import errors
from .. import types as t
from ..expressions import build as b
from ..expressions.build import BOOLEAN, DOUBLE, LONG, STRING, Env, sql_type
from ..expressions.casts import cast, wrapped
from ..expressions.coercion import INTEGRAL, bounded, holds
from ..expressions.typed import AggregateCall, Expr, Grouping
from ..kernels import decimals
from ..types import DataType
from .arithmetic import decimal_of_type
from .registry import builtin, constant, orderable

aggregate_function = partial(builtin, is_aggregate=True)

_SUMMABLE = [(t.NumericType, t.AnsiIntervalType)]
# DuckDB adds whole numbers in 128 bits, which no input can overflow.
_WIDE = t.DecimalType(38, 0)


def aggregate(
    template: str,
    kind: DataType,
    *args: Expr,
    merge: str | None,
    where: Expr = b.TRUE,
    nullable: bool = True,
    sees_order: bool = False,
) -> Expr:
    return AggregateCall(kind, nullable, template, merge, False, sees_order, args=(*args, where))


def simple(name: str, value: Expr, where: Expr = b.TRUE, sees_order: bool = False) -> Expr:
    """Make an aggregate that is its own merge, and whose result has the type of its input."""
    template = f"{name}({{distinct}}{{0}}){{over}}"
    return aggregate(
        template, value.type, value, merge=template, where=where, sees_order=sees_order
    )


def count_where(condition: Expr) -> Expr:
    return _counter("count(*){over}", where=condition)


def _counter(template: str, *args: Expr, where: Expr = b.TRUE) -> Expr:
    merge = "CAST(coalesce(sum({0}){over}, 0) AS BIGINT)"
    return aggregate(template, LONG, *args, merge=merge, where=where, nullable=False)


def listed(value: Expr, where: Expr = b.TRUE) -> Expr:
    """Gather the values that are not null, in their order. With no such value, give a null."""
    template, merge = "list({distinct}{0}){over}", "flatten(list({0}){over})"
    kind, present = t.ArrayType(value.type, False), b.all_of(b.split(where) + _present(value))
    return aggregate(template, kind, value, merge=merge, where=present, sees_order=True)


def _present(*values: Expr) -> list[Expr]:
    return [b.is_not_null(value) for value in values if value.nullable]


@aggregate_function("count")
def count(env: Env, value: Expr, *others: Expr) -> Expr:
    if not others:
        return _counter("count({distinct}{0}){over}", value)
    values = [value, *others]
    together = b.struct_of([""] * len(values), values)
    return _counter("count({distinct}{0}){over}", together, where=b.all_of(_present(*values)))


@aggregate_function("count_if", takes=[BOOLEAN])
def _count_if(env: Env, condition: Expr) -> Expr:
    return count_where(condition)


@aggregate_function("approx_count_distinct", shown="approx_count_distinct({0})")
def _count_distinct(env: Env, value: Expr, error: Expr | None = None) -> Expr:
    """The count is exact, which is within any error that was asked for."""
    template = "count(DISTINCT {0}){over}"
    return aggregate(template, LONG, value, merge=None, nullable=False)


def total(value: Expr) -> Expr:
    """Add up in the widest type of the value's kind."""
    kind: DataType = DOUBLE if value.type in (b.FLOAT, DOUBLE) else _WIDE
    if isinstance(value.type, t.DecimalType):
        kind = t.DecimalType(38, value.type.scale)
    template = f"CAST(sum({{distinct}}{{0}}){{over}} AS {sql_type(kind)})"
    return aggregate(template, kind, value, merge=template)


@aggregate_function("sum", "try_sum", takes=_SUMMABLE)
def _sum(env: Env, value: Expr) -> Expr:
    kind, wide, is_try = value.type, total(value), env.function == "try_sum"
    if wide.type == DOUBLE:
        return wide
    if isinstance(kind, t.DecimalType) and is_try and kind.precision > 28:
        return _sum_by_halves(value, kind.scale)
    if isinstance(kind, t.DecimalType):
        return cast(env, wide, bounded(kind.precision + 10, kind.scale), is_try)
    if kind in INTEGRAL and not env.ansi and not is_try:
        return wrapped(wide, LONG)
    kind = LONG if kind in INTEGRAL else kind
    attempt = b.op(f"TRY_CAST({{0}} AS {sql_type(kind)})", kind, wide)
    failure = env.with_ansi(not is_try).fail_if_ansi(
        kind, errors.ArithmeticException, "ARITHMETIC_OVERFLOW",
        "The sum overflows. Use try_sum to get NULL, or add up decimals",
    )  # fmt: skip
    return b.first_present(attempt, b.unless_null(wide, failure))


def _sum_by_halves(value: Expr, scale: int) -> Expr:
    """DuckDB raises an error when a sum passes 38 digits, which that of 19 digits never does."""
    digits = "CAST(replace(CAST({0} AS VARCHAR), '.', '') AS HUGEINT)"
    halves = (
        total(b.op(f"CAST({digits} {symbol} {10**19} AS DECIMAL(38,0))", _WIDE, value))
        for symbol in ("//", "%")
    )
    return b.kernel(decimals.from_halves, t.DecimalType(38, scale), *halves, constants=[scale])


@aggregate_function("avg", "mean", "try_avg", takes=_SUMMABLE)
def average(env: Env, value: Expr) -> Expr:
    kind, rows = value.type, count(env, value)
    if isinstance(kind, t.DecimalType):
        env = env.with_ansi(env.ansi and env.function != "try_avg")
        divisor = b.native_cast(rows, t.DecimalType(20, 0))
        result = bounded(kind.precision + 4, kind.scale + 4)
        return decimal_of_type(env, "/", total(value), divisor, result)
    mean = b.op("(CAST({0} AS DOUBLE) / {1})", DOUBLE, total(value), rows)
    if isinstance(kind, t.AnsiIntervalType):
        return b.op(f"CAST(round({{0}}) AS {sql_type(kind)})", type(kind)(), mean)
    return mean


@aggregate_function("product", takes=[DOUBLE])
def _product(env: Env, value: Expr) -> Expr:
    return simple("product", value)


@aggregate_function("min", "max")
def _extreme(env: Env, value: Expr) -> Expr:
    key = orderable(env, value)
    return simple(env.function, value) if key is value else _by(env.function, value, key)


@aggregate_function("min_by", "max_by", takes=[None, None, b.INT])
def _extreme_by(env: Env, value: Expr, key: Expr, count: Expr | None = None) -> Expr:
    extreme, key = env.function.removesuffix("_by"), orderable(env, key)
    if count is None:
        return _by(extreme, value, key)
    most = constant(env, count, "a number of values")
    if most is None or not 1 <= most <= 100_000:
        why = "the number of values must be from 1 to 100000"
        env.reject(why, "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE")
    pair = b.struct_of(["key", "value"], [key, value])
    template = f"arg_{extreme}({{0}}, struct_extract({{0}}, 'f0'), {most:d}){{over}}"
    order = "'ASC'" if extreme == "min" else "'DESC'"
    merge = f"nullif(list_sort(flatten(list({{0}}){{over}}), {order})[1:{most:d}], [])"
    pairs = aggregate(template, t.ArrayType(pair.type), pair, merge=merge)
    return b.each(pairs, lambda each: b.field_of(each, 1))


def _by(extreme: str, value: Expr, key: Expr) -> Expr:
    pair = b.struct_of(["key", "value"], [key, value])
    template = f"arg_{extreme}({{0}}, struct_extract({{0}}, 'f0')){{over}}"
    return b.field_of(aggregate(template, pair.type, pair, merge=template, sees_order=True), 1)


@aggregate_function(
    "first", "first_value", "any_value", "last", "last_value",
    takes=[None, BOOLEAN], shown="{name}({0})",
)  # fmt: skip
def _first_or_last(env: Env, value: Expr, ignores_nulls: Expr = b.FALSE) -> Expr:
    end = "last" if env.function.startswith("last") else "first"
    # In a struct, a null value can be told from a part of the group that has no rows.
    boxed = b.struct_of(["value"], [value])
    skips = constant(env, ignores_nulls, "ignoreNulls")
    found = aggregate(
        f"{end}({{0}}){{over}}", boxed.type, boxed,
        merge=f"{end}({{0}}) FILTER (WHERE {{0}} IS NOT NULL)",
        where=b.all_of(_present(value) if skips else ()), sees_order=True,
    )  # fmt: skip
    return b.field_of(found, 0)


@aggregate_function("collect_list", "array_agg", shown="collect_list({0})")
def _collect_list(env: Env, value: Expr) -> Expr:
    return b.first_present(listed(value), b.array_of(value.type, []))


@aggregate_function("collect_set")
def _collect_set(env: Env, value: Expr) -> Expr:
    if holds(value.type, t.MapType):
        env.reject("a set cannot hold maps", "DATATYPE_MISMATCH.UNSUPPORTED_INPUT_TYPE")
    kind = t.ArrayType(value.type, False)
    found = aggregate(
        "list(DISTINCT {0}){over}", kind, value,
        merge="list_distinct(flatten(list({0}){over}))", where=b.all_of(_present(value)),
    )  # fmt: skip
    # Spark promises no order. Sorting gives the same one however the rows were divided.
    return b.first_present(b.op("list_sort({0})", kind, found), b.array_of(value.type, []))


@aggregate_function("listagg", "string_agg", takes=[(STRING, b.BINARY)], defaults=["NULL"])
def _list_agg(env: Env, value: Expr, separator: Expr | None = None) -> Expr:
    between = separator and constant(env, separator, "a separator")
    if between is not None and isinstance(between, bytes) != (value.type == b.BINARY):
        env.reject("a string and bytes cannot be mixed", "DATATYPE_MISMATCH.DATA_DIFF_TYPES")
    if value.type == b.BINARY:
        digits = _joined(b.op("hex({0})", STRING, value), (between or b"").hex())
        return b.op("unhex({0})", b.BINARY, digits)
    return _joined(value, between or "")


def _joined(value: Expr, separator: str) -> Expr:
    text = b.literal(separator, STRING)
    template = "(CASE WHEN len({0}) > 0 THEN array_to_string({0}, {1}) END)"
    return b.op(template, STRING, listed(value), text)


@aggregate_function("bool_and", "every", takes=[BOOLEAN])
def _every(env: Env, value: Expr) -> Expr:
    return simple("bool_and", value)


@aggregate_function("bool_or", "any", "some", takes=[BOOLEAN])
def _any(env: Env, value: Expr) -> Expr:
    return simple("bool_or", value)


@aggregate_function("bit_and", "bit_or", "bit_xor", takes=[t.IntegralType])
def _bits(env: Env, value: Expr) -> Expr:
    return simple(env.function, value)


@aggregate_function("grouping")
def _grouping(env: Env, key: Expr) -> Expr:
    return Grouping(b.BYTE, False, args=(key,))


@aggregate_function("grouping_id")
def _grouping_id(env: Env, *keys: Expr) -> Expr:
    return Grouping(LONG, False, args=keys)
