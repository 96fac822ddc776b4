"""Builds aggregations, with rollups, cubes and grouping sets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NoReturn

from .. import types as t
from ..builtins.aggregates import aggregate
from ..expressions import build as b
from ..expressions.build import Env
from ..expressions.coercion import holds
from ..expressions.typed import AggregateCall, Attribute, Expr, Generator, Grouping, WindowCall
from ..logical import nodes
from ..logical.nodes import Item, Plan
from .extraction import extracted

GroupingSets = Sequence[Sequence[int]]
"""For each set, the positions of the keys that it groups by."""


def rollup(count: int) -> GroupingSets:
    return [range(length) for length in range(count, -1, -1)]


def cube(count: int) -> GroupingSets:
    return [some for size in range(count, -1, -1) for some in combinations(range(count), size)]


def grouped(
    env: Env,
    plan: Plan,
    keys: Sequence[Expr],
    values: Sequence[Expr],
    sets: GroupingSets | None = None,
) -> tuple[Plan, list[Expr]]:
    """Aggregate the plan. Return the values as expressions over the result's columns."""
    for key in keys:
        if key.has(AggregateCall):
            env.reject(f'the aggregate "{key.text}" cannot be a key', "GROUP_BY_AGGREGATE")
        if holds(key.type, t.MapType):
            env.refuse("grouping by a map", "group by its sorted entries, or by to_json of it")
    calls = list(dict.fromkeys(call for value in values for call in _calls(value)))
    inputs = [arg for call in calls for arg in call.args]
    for arg in inputs:
        if arg.has(AggregateCall, WindowCall):
            env.reject(
                f'"{arg.text}" cannot be aggregated in the same step that computes it',
                "NESTED_AGGREGATE_FUNCTION",
            )
    plan, plain = extracted(env, plan, [*keys, *inputs])
    rest = iter(plain[len(keys) :])
    call_items = [
        (Attribute.of(call.text, call), call.with_args([next(rest) for _ in call.args]))
        for call in calls
    ]
    key_items = [_key(key) for key in plain[: len(keys)]]
    number = None
    if sets is not None:
        plan, key_items, number = _with_sets(plan, key_items, sets)
    columns: dict[Expr, Expr] = {
        written: item[0]
        for written, item in reversed([*zip([*keys, *calls], key_items + call_items, strict=True)])
    }
    every_key = dict([*key_items, *([(number, number)] if number else [])])
    result = nodes.Aggregate((plan,), tuple(every_key.items()), tuple(call_items))

    def after(part: Expr) -> Expr | None:
        if isinstance(part, Grouping):
            return _grouping_bits(env, part, keys, sets, number)
        if isinstance(part, Attribute) and part not in columns:
            not_grouped(env, part)
        return columns.get(part)

    return result, [value.rewritten(after).named(value.text) for value in values]


def of_first_row(value: Expr) -> Expr:
    """All such aggregates of one group take their values from the same row."""
    template = "first({0}){over}"
    return aggregate(
        template, value.type, value, merge=template, nullable=value.nullable, sees_order=True
    )


def not_grouped(env: Env, column: Attribute) -> NoReturn:
    env.reject(
        f'the column "{column.name}" is neither a key of the grouping nor inside an aggregate. '
        "Group by it, or use first or any_value",
        "MISSING_AGGREGATION",
    )


def _calls(value: Expr) -> list[AggregateCall]:
    if isinstance(value, AggregateCall):
        return [value]
    inner = dict.fromkeys(arg for arg in value.args if arg.has(AggregateCall))
    return list(dict.fromkeys(call for arg in inner for call in _calls(arg)))


def _key(value: Expr) -> Item:
    if holds(value.type, t.FloatType, t.DoubleType) and isinstance(value.type, t.NumericType):
        # The two zeros are one key, and adding zero gives the one without a sign.
        return Attribute.of(value.text, value), b.op("({0} + 0)", value.type, value)
    return (value if isinstance(value, Attribute) else Attribute.of(value.text, value)), value


def _with_sets(
    plan: Plan, keys: Sequence[Item], sets: GroupingSets
) -> tuple[Plan, list[Item], Attribute]:
    """Repeat each row for every set, with nulls for the keys that the set leaves out."""
    numbers = b.op(f"range({len(sets):d})", t.ArrayType(b.LONG, False))
    number = Attribute(b.LONG, False, "grouping set", text="grouping set")
    plan = nodes.Generate((plan,), ((number, Generator(b.LONG, False, args=(numbers,))),))
    items: list[Item] = []
    for at, (column, value) in enumerate(keys):
        kept = b.when(_is_in(number, sets, at), value, b.literal(None, value.type))
        items.append((replace(column.renewed(), nullable=True), kept))
    return plan, items, number


def _is_in(number: Expr, sets: GroupingSets, key: int) -> Expr:
    listed = ", ".join(str(at) for at, chosen in enumerate(sets) if key in chosen)
    return b.test(f"({{0}} IN ({listed}))", number) if listed else b.FALSE


def _grouping_bits(
    env: Env, call: Grouping, keys: Sequence[Expr], sets: GroupingSets | None, number: Expr | None
) -> Expr:
    if sets is None or number is None:
        env.reject(
            "grouping needs a rollup, a cube or grouping sets", "UNSUPPORTED_GROUPING_EXPRESSION"
        )
    if any(arg not in keys for arg in call.args):
        env.reject("grouping takes only keys of the grouping", "GROUPING_COLUMN_MISMATCH")
    positions = [keys.index(arg) for arg in call.args] or range(len(keys))
    bits = [int("".join(f"{at not in chosen:d}" for at in positions) or "0", 2) for chosen in sets]
    template = f"CAST(list_extract({bits}, {{0}} + 1) AS {b.sql_type(call.type)})"
    return b.op(template, call.type, number)
