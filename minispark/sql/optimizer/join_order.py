"""Orders inner joins greedily: the pair whose result should be smallest is joined first."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from ..expressions import build as b
from ..expressions.typed import Attribute, Expr, Op
from ..logical import nodes
from ..logical.conditions import join_keys
from ..logical.nodes import Plan
from .estimates import Estimates, share_kept

# With fewer rows than this in every table, the written order is as quick as any.
_FEW_ROWS = 10_000
_MOST_TABLES = 24


@dataclass(frozen=True)
class _Tree:
    plan: Plan
    rows: float


@dataclass(frozen=True)
class _EqualColumns:
    """Columns of different tables that the conditions make equal, directly or through others."""

    columns: Sequence[Attribute]
    values: float
    """The most distinct values that they can share."""

    def link(self, left: Plan, right: Plan) -> Expr | None:
        pair = [next((c for c in self.columns if c.id in side.ids), None) for side in (left, right)]
        return b.test(b.EQUAL, *filter(None, pair)) if all(pair) else None


def order_joins(plan: Plan) -> Plan:
    tables, conditions = _flattened(plan)
    estimates = Estimates()
    if not _is_worth_ordering(plan, tables, conditions, estimates):
        return plan.with_children(map(order_joins, plan.children))
    groups, others = _equal_columns(tables, conditions, estimates)
    trees = [_Tree(order_joins(table), estimates.rows(table)) for table in tables]
    while len(trees) > 1:
        choices = [(_joined(*pair, groups, others), pair) for pair in combinations(trees, 2)]
        # A join with no condition is left until nothing else remains.
        (tree, _), pair = min(choices, key=lambda each: (each[0][1], each[0][0].rows))
        trees = [each for each in trees if all(each is not own for own in pair)] + [tree]
        others = [each for each in others if not each.references <= tree.plan.ids]
    return nodes.Project((trees[0].plan,), nodes.passed_on(plan.output))


def _flattened(plan: Plan) -> tuple[list[Plan], list[Expr]]:
    """List the inputs and the conditions of a tree of inner joins."""
    inner = plan
    while isinstance(inner, nodes.Project) and not inner.computed:
        inner = inner.child
    if not isinstance(inner, nodes.Join) or inner.kind != "inner":
        return [plan], []
    (left, first), (right, second) = map(_flattened, inner.children)
    return left + right, [*first, *second, *b.split(inner.condition)]


def _is_worth_ordering(
    plan: Plan, tables: Sequence[Plan], conditions: Sequence[Expr], estimates: Estimates
) -> bool:
    if not 2 < len(tables) <= _MOST_TABLES:
        return False
    # Columns that a projection has dropped may be on both sides, and a condition that could fail
    # must not see rows that an earlier join would have removed.
    ids = [id for table in tables for id in table.ids]
    if len(set(ids)) < len(ids) or any(condition.may_fail for condition in conditions):
        return False
    has_cross_join = any(isinstance(n, nodes.Join) and n.condition == b.TRUE for n in plan.walk())
    return has_cross_join or max(map(estimates.rows, tables)) >= _FEW_ROWS


def _equal_columns(
    tables: Sequence[Plan], conditions: Sequence[Expr], estimates: Estimates
) -> tuple[list[_EqualColumns], list[Expr]]:
    owners = {id: table for table in tables for id in table.ids}
    groups: list[list[Attribute]] = []
    others = []
    for condition in conditions:
        is_equality = isinstance(condition, Op) and condition.template == b.EQUAL
        pair = [arg for arg in condition.args if is_equality and isinstance(arg, Attribute)]
        touched = [group for group in groups if any(column in group for column in pair)]
        merged = list(dict.fromkeys([*(column for group in touched for column in group), *pair]))
        if len(pair) == 2 and len({owners[column.id] for column in merged}) == len(merged) > 1:
            groups = [group for group in groups if group not in touched] + [merged]
        else:
            others.append(condition)
    return [
        _EqualColumns(group, min(estimates.distinct(owners[c.id], c) for c in group))
        for group in groups
    ], others


def _joined(
    left: _Tree, right: _Tree, groups: Sequence[_EqualColumns], others: Sequence[Expr]
) -> tuple[_Tree, bool]:
    """Also tell whether the join has no equality."""
    links = [(link, g.values) for g in groups if (link := g.link(left.plan, right.plan))]
    rest = [each for each in others if each.references <= left.plan.ids | right.plan.ids]
    # Several equalities mostly follow one key of several columns, which is unique in some table.
    pairs = left.rows * right.rows
    matched = min(math.prod(values for _, values in links), max(left.rows, right.rows))
    most = max((values for _, values in links), default=1)
    rows = max(pairs / (max(matched, most) if links else 1) * share_kept(b.all_of(rest)), 1)
    condition = b.all_of([*(link for link, _ in links), *rest])
    join = nodes.Join((left.plan, right.plan), "inner", condition, rows=rows)
    return _Tree(join, rows), not join_keys(join)[0]
