"""The functions that take a lambda."""

from __future__ import annotations

from collections.abc import Callable

from ... import types as t
from ...expressions import build as b
from ...expressions.build import BOOLEAN, INT, Env
from ...expressions.casts import cast
from ...expressions.coercion import common_type
from ...expressions.typed import Expr
from ...kernels import sorting
from ..items import value_at
from ..registry import Closure, builtin, implicit
from .arrays import ARRAY, in_order
from .lambdas import folded, kept, map_type, mapped, once, zipped
from .maps import MAP, keys_of, map_of
from .sets import distinct

# Spark fills in the lambdas that a call leaves out, and a column's name shows them.
_X = "namedlambdavariable()"
_IDENTITY = f"lambdafunction({_X}, {_X})"
_USUAL_ORDER = (
    f"lambdafunction((IF((({_X} IS NULL) AND ({_X} IS NULL)), 0, (IF(({_X} IS NULL), 1, "
    f"(IF(({_X} IS NULL), -1, (IF(({_X} < {_X}), -1, (IF(({_X} > {_X}), 1, 0)))))))))), {_X}, {_X})"
)


def _applied(function: Closure | Expr, *values: Expr) -> Expr:
    """Return the lambda's body for these arguments. A plain value is a lambda that ignores them."""
    if isinstance(function, Expr):
        return function
    parameters, body = function(*((value.type, value.nullable) for value in values))
    given: dict[Expr, Expr] = dict(zip(parameters, values, strict=True))
    return body.rewritten(given.get).named(body.text)


def _with_index(function: Closure | Expr) -> Callable[[Expr, Expr], Expr]:
    if isinstance(function, Expr) or function.arity != 2:
        return lambda element, _: _applied(function, element)
    return lambda x, at: _applied(function, x, b.op("CAST({0} - 1 AS INTEGER)", INT, at))


def _depth(function: Closure | Expr) -> object:
    """Tell a lambda from one around it that goes over the same array."""
    return None if isinstance(function, Expr) else function.around


@builtin("transform", takes=[ARRAY, None])
def _transform(env: Env, array: Expr, function: Closure) -> Expr:
    return mapped(array, _with_index(function), _depth(function))


@builtin("filter", takes=[ARRAY, None])
def _filter(env: Env, array: Expr, function: Closure) -> Expr:
    test = _with_index(function)
    return kept(array, lambda x, at: implicit(env, test(x, at), BOOLEAN), _depth(function))


@builtin("exists", "forall", takes=[ARRAY, None])
def _quantified(env: Env, array: Expr, function: Closure) -> Expr:
    """The elements after the one that decides are not tested, since a test could fail on them."""
    is_exists = env.function == "exists"
    deciding, word = ("TRUE", "OR") if is_exists else ("FALSE", "AND")
    template = f"(CASE WHEN {{0}} IS {deciding} THEN {{0}} ELSE {{0}} {word} {{1}} END)"
    tests: list[Expr] = []

    def step(so_far: Expr, element: Expr) -> Expr:
        tests.append(implicit(env, _applied(function, element), BOOLEAN))
        return b.test(template, so_far, tests[0])

    result = folded(array, b.literal(not is_exists, BOOLEAN), step, _depth(function))
    return b.retyped(result, BOOLEAN, array.nullable or tests[0].nullable)


@builtin("aggregate", "reduce", takes=[ARRAY, None], defaults=[_IDENTITY])
def _aggregate(
    env: Env, array: Expr, start: Expr, merge: Closure, finish: Closure | None = None
) -> Expr:
    start = b.retyped(start, t.as_nullable(start.type))

    def step(total: Expr, element: Expr) -> Expr:
        result = _applied(merge, total, element)
        if b.sql_type(result.type) != b.sql_type(start.type):
            if not env.ansi or common_type(env, (result.type, start.type)) != start.type:
                env.reject(
                    f'the lambda gives a "{b.type_name(result.type)}", but the first value is a '
                    f'"{b.type_name(start.type)}"; cast one to the type of the other'
                )
            return cast(env, result, start.type)
        return result

    total = folded(array, start, step, _depth(merge))
    if finish is None:
        return total
    return b.unless_null(array, once(total, lambda value: _applied(finish, value)))


@builtin("zip_with", takes=[ARRAY, ARRAY, None])
def _zip_with(env: Env, left: Expr, right: Expr, function: Closure) -> Expr:
    return mapped(zipped(left, right), _of_pair(function), _depth(function))


def _of_pair(function: Closure) -> Callable[[Expr, Expr], Expr]:
    return lambda pair, _: _applied(function, b.field_of(pair, 0), b.field_of(pair, 1))


@builtin("array_sort", takes=[ARRAY, None], defaults=[_USUAL_ORDER])
def _sort(env: Env, array: Expr, comparator: Closure | None = None) -> Expr:
    if comparator is None:
        return in_order(env, array, "ASC", "LAST")
    depth = _depth(comparator)

    def compared(left: Expr, at: Expr, right: Expr, other: Expr) -> Expr:
        sign = _applied(comparator, left, right)
        if sign.type != INT:
            env.reject(
                f'the comparator gives a "{b.type_name(sign.type)}", where INT is needed',
                "DATATYPE_MISMATCH.UNEXPECTED_RETURN_TYPE",
            )
        return b.when(b.test(b.EQUAL, at, other), b.literal(0, INT), sign)

    def by_comparisons(values: Expr) -> Expr:
        def row(left: Expr, at: Expr) -> Expr:
            return mapped(values, lambda *right: compared(left, at, *right), (depth, "right"))

        table = mapped(values, row, depth)
        positions = b.kernel(sorting.order_by_comparisons, t.ArrayType(b.LONG, False), table)
        return b.op("list_select({0}, {1})", values.type, values, positions)

    return once(array, by_comparisons)


@builtin("transform_keys", "transform_values", takes=[MAP, None])
def _transform_entries(env: Env, mapping: Expr, function: Closure) -> Expr:
    def transform(whole: Expr) -> Expr:
        changed = mapped(b.entries_of(whole), _of_pair(function), _depth(function))
        if env.function == "transform_values":
            return map_of(env, keys_of(env, whole), changed)
        values = b.each(b.entries_of(whole), lambda pair: b.field_of(pair, 1))
        return map_of(env, changed, values)

    return once(mapping, transform)


@builtin("map_filter", takes=[MAP, None])
def _filter_entries(env: Env, mapping: Expr, function: Closure) -> Expr:
    test = _of_pair(function)
    entries = kept(
        b.entries_of(mapping), lambda *pair: implicit(env, test(*pair), BOOLEAN), _depth(function)
    )
    return b.op("map_from_entries({0})", mapping.type, entries)


@builtin("map_zip_with", takes=[MAP, MAP, None])
def _zip_maps(env: Env, left: Expr, right: Expr, function: Closure) -> Expr:
    kinds = map_type(left), map_type(right)
    key = common_type(env, (kind.keyType for kind in kinds))
    if key is None:
        env.reject("the keys have no common type", "DATATYPE_MISMATCH.MAP_ZIP_WITH_DIFF_TYPES")
    left, right = (
        cast(env, side, t.MapType(key, kind.valueType, kind.valueContainsNull))
        for side, kind in zip((left, right), kinds, strict=True)
    )

    def merged(first: Expr, second: Expr) -> Expr:
        def value(key: Expr, _: Expr) -> Expr:
            return _applied(function, key, value_at(env, first, key), value_at(env, second, key))

        every = b.op("(map_keys({0}) || map_keys({1}))", t.ArrayType(key, False), first, second)
        depth = _depth(function)
        return once(distinct(every), lambda keys: map_of(env, keys, mapped(keys, value, depth)))

    return once(left, lambda first: once(right, lambda second: merged(first, second)))
