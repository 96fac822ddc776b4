"""Turns an aggregate of distinct values into two aggregates, both of which tasks can begin."""

from __future__ import annotations

from dataclasses import replace

from ..expressions import build as b
from ..expressions.typed import AggregateCall, Attribute, Expr
from ..logical import nodes
from ..logical.nodes import Item, Plan


def split_distinct(plan: Plan) -> Plan:
    """The first groups by the value too, and the second sees each value once."""
    plan = plan.with_children(map(split_distinct, plan.children))
    if not isinstance(plan, nodes.Aggregate):
        return plan
    calls = [(column, call) for column, call in plan.calls if isinstance(call, AggregateCall)]
    values = {_counted(call) for _, call in calls if call.distinct}
    if len(values) != 1 or any(call.merge is None or call.sees_order for _, call in calls):
        return plan
    [value] = values
    key = Attribute.of(value.text, value)
    states: list[Item] = []
    results: list[Item] = []
    for column, call in calls:
        if call.distinct:
            results.append((column, replace(call, distinct=False, args=(key, b.TRUE))))
        else:
            states.append((column.renewed(), call))
            results.append((column, call.merging(states[-1][0], b.TRUE)))
    first = nodes.Aggregate(plan.children, (*plan.keys, (key, value)), tuple(states))
    keys = nodes.passed_on(column for column, _ in plan.keys)
    return nodes.Aggregate((first,), keys, tuple(results))


def _counted(call: AggregateCall) -> Expr:
    value, where = call.args
    return value if where == b.TRUE else b.when(where, value, b.literal(None, value.type))
