"""Builds projections, filters and sorts from resolved expressions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..expressions import build as b
from ..expressions.build import Env
from ..expressions.typed import (
    AggregateCall,
    Attribute,
    Expr,
    Generator,
    SubqueryCall,
    WindowCall,
)
from ..logical import nodes
from ..logical.nodes import Item, Plan
from .extraction import extracted
from .grouping import GroupingSets, grouped, not_grouped, of_first_row
from .scope import hidden_columns
from .subqueries import joined_as_filter


def project(env: Env, plan: Plan, items: Sequence[Item]) -> Plan:
    """A projection that holds an aggregate makes one group of all the rows."""
    if any(value.has(AggregateCall) for _, value in items):
        return aggregate(env, plan, [], items)
    plan, values = revealed(env, plan, [value for _, value in items])
    return _projected(env, plan, items, values)


def aggregate(
    env: Env,
    plan: Plan,
    keys: Sequence[Expr],
    items: Sequence[Item],
    sets: GroupingSets | None = None,
) -> Plan:
    values = [value for _, value in items]
    plan = with_hidden(env, plan, [*keys, *values])
    plan, values = grouped(env, plan, keys, values, sets)
    return _projected(env, plan, items, values)


def _projected(env: Env, plan: Plan, items: Sequence[Item], values: Sequence[Expr]) -> Plan:
    plan, values = extracted(env, plan, values)
    columns = [
        column if column.nullable == value.nullable else replace(column, nullable=value.nullable)
        for (column, _), value in zip(items, values, strict=True)
    ]
    return nodes.Project((plan,), tuple(zip(columns, values, strict=True)))


def only(plan: Plan, like: Plan) -> Plan:
    """Drop the columns that were added to `like` for the sake of one node."""
    if [column.id for column in plan.output] == [column.id for column in like.output]:
        return plan
    return nodes.Project((plan,), nodes.passed_on(like.output), tuple(hidden_columns(like)))


def where(env: Env, plan: Plan, condition: Expr) -> Plan:
    if condition.has(WindowCall, Generator):
        env.reject(
            f'"{condition.text}" cannot be a filter; add it as a column, and filter on that',
            "WINDOW_FUNCTION_NOT_ALLOWED_IN_CLAUSE",
        )
    result, [condition] = revealed(env, plan, [condition])
    parts = b.split(condition)
    # The plain conditions go first, since they may join the tables or guard a function.
    runs: list[list[Expr]] = [[]]
    for part in parts:
        if not part.has(SubqueryCall) and extracted(env, result, [part])[0] is result:
            runs[0 if not part.may_fail else -1].append(part)
        else:
            runs.append([part])
    for run in filter(None, runs):
        if joined := joined_as_filter(env, result, run[0]):
            result, run = joined, run[1:]
        if run:
            result, values = extracted(env, result, run)
            result = nodes.Filter((result,), b.all_of(values))
    return only(result, plan)


def sort(env: Env, plan: Plan, orders: Sequence[Expr], is_global: bool = True) -> Plan:
    result, keys = revealed(env, plan, [order.args[0] for order in orders])
    result, keys = extracted(env, result, keys)
    orders = [order.with_args([key]) for order, key in zip(orders, keys, strict=True)]
    return only(nodes.Sort((result,), tuple(orders), is_global), plan)


def repartition(env: Env, plan: Plan, count: int | None, keys: Sequence[Expr]) -> Plan:
    result, keys = extracted(env, *revealed(env, plan, keys))
    return only(nodes.Repartition((result,), count, tuple(keys)), plan)


def limit(env: Env, plan: Plan, count: int | None, offset: int = 0) -> Plan:
    if min(count or 0, offset) < 0:
        env.reject(
            "a limit or an offset cannot be negative", "INVALID_LIMIT_LIKE_EXPRESSION.IS_NEGATIVE"
        )
    return nodes.Limit((plan,), count, offset)


def aliased(plan: Plan, qualifier: Sequence[str]) -> Plan:
    items = ((replace(column, qualifier=tuple(qualifier)), column) for column in plan.output)
    return nodes.Project((plan,), tuple(items))


def renamed(env: Env, plan: Plan, names: Sequence[str]) -> Plan:
    if len(names) != len(plan.output):
        env.reject(
            f"there are {len(plan.output)} columns, and {len(names)} names for them",
            "ASSIGNMENT_ARITY_MISMATCH",
        )
    pairs = zip(names, plan.output, strict=True)
    return nodes.Project((plan,), tuple((Attribute.of(n, c, c.metadata), c) for n, c in pairs))


def with_hidden(env: Env, plan: Plan, values: Iterable[Expr]) -> Plan:
    """Bring back the hidden columns of a USING join, where the values use them."""
    used = frozenset[int]().union(*(value.references for value in values)) - plan.ids
    needed = [column for column in hidden_columns(plan) if column.id in used] if used else []
    return revealed(env, plan, needed)[0]


def revealed(env: Env, plan: Plan, values: Sequence[Expr]) -> tuple[Plan, list[Expr]]:
    """Widen a plan for values that use columns which it has dropped, or aggregate its groups."""
    parts = list(dict.fromkeys(part for value in values for part in _missing(value, plan.ids)))
    if not parts or isinstance(plan, nodes.Leaf | nodes.Union | nodes.MapTables):
        return plan, list(values)
    columns: list[Expr]
    if isinstance(plan, nodes.Aggregate) and plan.drops_duplicates:
        child, columns = revealed(env, plan.child, parts)
        plan, columns = _regrouped(env, plan.with_children([child]), [*map(of_first_row, columns)])
    elif isinstance(plan, nodes.Aggregate):
        plan, columns = _regrouped(env, plan, parts)
    elif isinstance(plan, nodes.Join):
        sides = [with_hidden(env, side, parts) for side in plan.children]
        return plan.with_children(sides), list(values)
    else:
        child, columns = revealed(env, plan.child, parts)
        plan = plan.with_children([child])
        if isinstance(plan, nodes.Project):
            used = frozenset[int]().union(*(column.references for column in columns)) - plan.ids
            added = nodes.passed_on(column for column in child.output if column.id in used)
            plan = replace(plan, items=(*plan.items, *added))
    found = dict(zip(parts, columns, strict=True))
    return plan, [value.rewritten(found.get).named(value.text) for value in values]


def _missing(value: Expr, ids: frozenset[int]) -> list[Expr]:
    """List the largest parts of a value that these columns are no help with."""
    if value.references <= ids and not value.has(AggregateCall):
        return []
    if isinstance(value, AggregateCall) or (
        value.references.isdisjoint(ids) and not value.has(AggregateCall)
    ):
        return [value]
    return [part for arg in dict.fromkeys(value.args) for part in _missing(arg, ids)]


def _regrouped(env: Env, plan: nodes.Aggregate, parts: Sequence[Expr]) -> tuple[Plan, list[Expr]]:
    columns: dict[Expr, Expr] = {value: column for column, value in (*plan.keys, *plan.calls)}
    calls = list(plan.calls)

    def after(part: Expr) -> Expr | None:
        if isinstance(part, AggregateCall) and part not in columns:
            calls.append((Attribute.of(part.text, part), part))
            columns[part] = calls[-1][0]
        if isinstance(part, Attribute) and part not in columns:
            not_grouped(env, part)
        return columns.get(part)

    values = [part.rewritten(after) for part in parts]
    child, inputs = extracted(env, plan.child, [arg for _, call in calls for arg in call.args])
    rest = iter(inputs)
    calls = [(column, call.with_args([next(rest) for _ in call.args])) for column, call in calls]
    return replace(plan, children=(child,), calls=tuple(calls)), values
