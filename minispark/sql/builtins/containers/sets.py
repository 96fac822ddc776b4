"""Searches arrays, and treats them as sets. A result keeps the order of first appearance."""

from __future__ import annotations

from ... import types as t
from ...expressions import build as b
from ...expressions.build import BOOLEAN, LONG, Env
from ...expressions.typed import Expr
from ..registry import builtin, orderable, unified
from .arrays import ARRAY, with_element
from .lambdas import array_type, element_at, kept, mapped, once

# Up to this length, searching for each element is quicker than sorting.
_SHORT = 64
_HAS_NULL = "(list_position({0}, NULL) IS NOT NULL)"


def _sought(env: Env, array: Expr, value: Expr) -> tuple[Expr, Expr]:
    array, value = with_element(env, array, value)
    orderable(env, value)
    return array, value


@builtin("array_contains", takes=[ARRAY, None])
def _contains(env: Env, array: Expr, value: Expr) -> Expr:
    if value.type == b.NULL:
        env.reject("it cannot look for NULL; use exists", "DATATYPE_MISMATCH.NULL_TYPE")
    array, value = _sought(env, array, value)
    found = "list_contains({0}, {1})"
    if array_type(array).containsNull:
        found = f"({found} OR nullif({_HAS_NULL}, TRUE))"
    nullable = array.nullable or value.nullable or array_type(array).containsNull
    # DuckDB says that an empty array does not hold a null, where Spark does not know.
    template = f"(CASE WHEN {{1}} IS NOT NULL THEN {found} END)"
    return b.op(template, BOOLEAN, array, value, nullable=nullable)


@builtin("array_position", takes=[ARRAY, None])
def _position(env: Env, array: Expr, value: Expr) -> Expr:
    template = (
        "(CASE WHEN {0} IS NOT NULL AND {1} IS NOT NULL "
        "THEN CAST(coalesce(list_position({0}, {1}), 0) AS BIGINT) END)"
    )
    return b.op(template, LONG, *_sought(env, array, value))


@builtin("array_remove", takes=[ARRAY, None])
def _remove(env: Env, array: Expr, value: Expr) -> Expr:
    array, value = _sought(env, array, value)

    def without(unwanted: Expr) -> Expr:
        others = kept(array, lambda element, _: _differs(element, unwanted))
        return b.unless_null(unwanted, others)

    return once(value, without)


def _differs(left: Expr, right: Expr) -> Expr:
    return b.test("({0} IS DISTINCT FROM {1})", left, right)


def distinct(array: Expr) -> Expr:
    def by_searching(values: Expr) -> Expr:
        return kept(values, lambda x, at: b.test("(list_position({0}, {1}) = {2})", values, x, at))

    def first_of_runs(values: Expr, pairs: Expr) -> Expr:
        def is_first(pair: Expr, at: Expr) -> Expr:
            before = b.field_of(element_at(pairs, b.op("({0} - 1)", LONG, at)), 0)
            return b.test("({0} = 1 OR {1})", at, _differs(b.field_of(pair, 0), before))

        positions = b.each(kept(pairs, is_first), lambda pair: b.field_of(pair, 1))
        return b.op("list_select({0}, list_sort({1}))", values.type, values, positions)

    def by_length(values: Expr) -> Expr:
        pairs = mapped(values, lambda x, at: b.struct_of(["element", "position"], [x, at]))
        ordered = b.op("list_sort({0})", pairs.type, pairs)
        by_sorting = once(ordered, lambda pairs: first_of_runs(values, pairs))
        return b.when(b.test(f"(len({{0}}) > {_SHORT})", values), by_sorting, by_searching(values))

    if array_type(array).elementType in (b.FLOAT, b.DOUBLE):
        # The two zeros are one element, and adding zero gives the one without a sign.
        array = b.each(array, lambda number: b.op("({0} + 0)", number.type, number))
    return once(array, by_length)


@builtin("array_distinct", takes=[ARRAY])
def _distinct(env: Env, array: Expr) -> Expr:
    orderable(env, array)
    return distinct(array)


def _alike(env: Env, left: Expr, right: Expr) -> tuple[Expr, Expr]:
    first, second = unified(env, [left, right], strings=False)
    orderable(env, first)
    return first, second


@builtin("array_union", takes=[ARRAY])
def _union(env: Env, left: Expr, right: Expr) -> Expr:
    left, right = _alike(env, left, right)
    return distinct(b.op("({0} || {1})", left.type, left, right))


@builtin("array_intersect", "array_except", takes=[ARRAY])
def _filtered(env: Env, left: Expr, right: Expr) -> Expr:
    is_shared = env.function == "array_intersect"
    nulls = array_type(left).containsNull and (array_type(right).containsNull or not is_shared)
    left, right = _alike(env, left, right)
    template = f"(list_position({{0}}, {{1}}) IS {'NOT ' * is_shared}NULL)"

    def compared(others: Expr) -> Expr:
        return b.unless_null(others, kept(left, lambda x, _: b.test(template, others, x)))

    kind = t.ArrayType(array_type(left).elementType, nulls)
    return b.retyped(distinct(once(right, compared)), kind)


@builtin("arrays_overlap", takes=[ARRAY])
def _overlap(env: Env, left: Expr, right: Expr) -> Expr:
    left, right = _alike(env, left, right)
    template = (
        "(CASE WHEN {0} IS NULL OR {1} IS NULL THEN NULL WHEN list_has_any({0}, {1}) THEN TRUE "
        "WHEN len({0}) = 0 OR len({1}) = 0 OR list_position({0} || {1}, NULL) IS NULL "
        "THEN FALSE END)"
    )
    nullable = left.nullable or right.nullable or array_type(left).containsNull
    return b.op(template, BOOLEAN, left, right, nullable=nullable)
