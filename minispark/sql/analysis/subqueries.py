"""Turns subqueries into joins.

The conditions of a subquery that use the outer query's columns are pulled up to its top, where they
become the condition of the join. That is decorrelation.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .. import errors
from ..builtins import registry
from ..builtins.aggregates import count_where
from ..builtins.predicates import equal
from ..expressions import build as b
from ..expressions.build import Env
from ..expressions.typed import AggregateCall, Attribute, Expr, Op, OuterColumn, SubqueryCall
from ..logical import nodes
from ..logical.nodes import Plan


def joined_as_filter(env: Env, plan: Plan, condition: Expr) -> Plan | None:
    """Return a semi or an anti join, if the condition is EXISTS, NOT EXISTS or IN."""
    is_negated = isinstance(condition, Op) and condition.template == b.NOT
    call = condition.args[0] if is_negated else condition
    if not isinstance(call, SubqueryCall) or call.kind == "scalar":
        return None
    if call.kind == "not in" or (is_negated and call.kind == "in"):
        return None
    inner, conditions, matches = _prepared(env, call)
    return nodes.Join(
        (plan, inner), "anti" if is_negated else "semi", b.all_of(conditions + matches)
    )


def joined_for_value(env: Env, plan: Plan, call: SubqueryCall) -> tuple[Plan, Expr]:
    if call.kind == "scalar":
        return _scalar(env, plan, call.plan)
    inner, conditions, matches = _prepared(env, call)
    plan, is_found = _marked(plan, inner, conditions + matches)
    if call.kind != "not in":
        return plan, is_found
    if not any(match.nullable for match in matches):
        return plan, b.test(b.NOT, is_found)
    # NOT IN also fails where a null on either side could have been a match. Spark gives false.
    inner, conditions, matches = _prepared(env, call)
    if len(matches) == 1 and not conditions:
        value, listed = matches[0].args
        counts = [count_where(b.TRUE), count_where(b.is_null(listed))]
        rows, nulls = (Attribute.of("count", count) for count in counts)
        totals = nodes.Aggregate((inner,), (), tuple(zip((rows, nulls), counts, strict=True)))
        plan = nodes.Join((plan, totals), "inner")
        is_unknown = b.test("({0} > 0 OR ({1} > 0 AND {2} IS NULL))", nulls, rows, value)
    else:
        plan, is_unknown = _marked(plan, inner, [*conditions, b.is_null(b.all_of(matches))])
    return plan, b.test(b.NOT, b.either(is_found, is_unknown))


def _marked(plan: Plan, inner: Plan, conditions: Sequence[Expr]) -> tuple[Plan, Expr]:
    mark = Attribute(b.BOOLEAN, False, "exists", text="exists")
    return nodes.Join((plan, inner), "mark", b.all_of(conditions), mark), mark


def _prepared(env: Env, call: SubqueryCall) -> tuple[Plan, list[Expr], list[Expr]]:
    """Return the subquery, its conditions on the outer query, and those that IN adds."""
    plan = call.plan
    while call.kind == "exists" and _keeps_a_row(plan):
        plan = plan.child
    inner, conditions = _pulled_up(env, plan)
    inner, new = _renumbered(inner)
    columns = (new[column.id] for column in plan.output)
    matches = [equal(env, value, column) for value, column in zip(call.args, columns, strict=False)]
    return inner, [_inside(condition.substituted(new)) for condition in conditions], matches


def _keeps_a_row(plan: Plan) -> bool:
    is_limit = isinstance(plan, nodes.Limit) and plan.count != 0 and not plan.offset
    return is_limit or isinstance(plan, nodes.Project | nodes.Sort)


def _scalar(env: Env, plan: Plan, inner: Plan) -> tuple[Plan, Expr]:
    value: Expr = inner.output[0]
    while isinstance(inner, nodes.Project):
        value, inner = value.substituted(inner.computed), inner.child
    if not isinstance(inner, nodes.Aggregate) or inner.keys:
        inner, value = _at_most_one(env, inner, value)
    grouped, conditions = _pulled_up(env, inner, is_top=True)
    grouped, new = _renumbered(grouped)
    condition = b.all_of(_inside(each.substituted(new)) for each in conditions)
    # An outer row with no group has counted no rows, and its other aggregates are null.
    for column, call in inner.calls if conditions else ():
        present = replace(new[column.id], nullable=True)
        new[column.id] = (
            present if call.nullable else b.first_present(present, b.literal(0, b.LONG))
        )
    joined = nodes.Join((plan, grouped), "left" if conditions else "inner", condition)
    value = _inside(value.substituted(new))
    return joined, b.retyped(value, value.type, True)


def _at_most_one(env: Env, inner: Plan, value: Expr) -> tuple[nodes.Aggregate, Expr]:
    if value.has(OuterColumn):
        env.refuse("a subquery that selects a column of the outer query", "write it as a join")
    too_many = env.fail(
        value.type, errors.SparkRuntimeException, "SCALAR_SUBQUERY_TOO_MANY_ROWS",
        "More than one row returned by a subquery used as an expression",
    )  # fmt: skip
    is_many = b.test("({0} > 1)", count_where(b.TRUE))
    whole = b.when(is_many, too_many, registry.call(env, "first", value))
    calls = {p: Attribute.of("value", p) for p in whole.walk() if isinstance(p, AggregateCall)}
    items = tuple((column, call) for call, column in calls.items())
    return nodes.Aggregate((inner,), (), items), whole.rewritten(calls.get)  # type: ignore[arg-type]


def _renumbered(plan: Plan) -> tuple[Plan, dict[int, Expr]]:
    """The outer query may read the same table, and so have columns with the same ids."""
    items = tuple((column.renewed(), column) for column in dict.fromkeys(plan.output))
    return nodes.Project((plan,), items), {old.id: new for new, old in items}


def _inside(value: Expr) -> Expr:
    return value.rewritten(lambda part: part.column if isinstance(part, OuterColumn) else None)


def _pulled_up(env: Env, plan: Plan, is_top: bool = False) -> tuple[Plan, list[Expr]]:
    """Take out the conditions on outer columns. The plan then also gives what they read."""
    if OuterColumn not in plan.kinds:
        return plan, []
    below = [_pulled_up(env, child) for child in plan.children]
    conditions = [condition for _, some in below for condition in some]
    plan = plan.with_children(child for child, _ in below)
    if isinstance(plan, nodes.Filter) or (isinstance(plan, nodes.Join) and plan.kind == "inner"):
        own = b.split(plan.condition)
        rest = b.all_of(each for each in own if not each.has(OuterColumn))
        outer = [each for each in own if each.has(OuterColumn)]
        return replace(plan, condition=rest), conditions + outer
    if not any(value.has(OuterColumn) for value in plan.expressions):
        needed = frozenset[int]().union(*(condition.references for condition in conditions))
        match plan:
            case nodes.Project():
                added = [c for c in plan.child.output if c.id in needed and c.id not in plan.ids]
                return replace(plan, items=(*plan.items, *nodes.passed_on(added))), conditions
            case nodes.Aggregate() if plan.keys or is_top:
                return _grouped_by_conditions(env, plan, conditions)
            case nodes.Sort() | nodes.Generate() | nodes.CallPython():
                return plan, conditions
            case nodes.Join(kind="left" | "semi" | "anti" | "mark") if not below[1][1]:
                return plan, conditions
    env.refuse(
        f"a column of the outer query in or below a subquery's {type(plan).__name__.lower()}",
        "write the subquery as a join",
    )


def _grouped_by_conditions(
    env: Env, plan: nodes.Aggregate, conditions: Sequence[Expr]
) -> tuple[Plan, list[Expr]]:
    """An aggregate of the rows that equal an outer value is one group of a grouping by them."""
    keys, pulled = list(plan.keys), []
    for condition in conditions:
        if condition.references:
            is_equality = isinstance(condition, Op) and condition.template in (b.EQUAL, b.SAME)
            inner, *outer = sorted(condition.args, key=lambda side: side.has(OuterColumn))
            if not is_equality or inner.has(OuterColumn) or outer[0].references:
                env.refuse(
                    "an aggregate in a subquery that depends on the outer query by more than "
                    "equalities",
                    "write it as a join or a window",
                )
            keys.append((Attribute.of(inner.text, inner), inner))
            condition = condition.with_args([outer[0], keys[-1][0]])
        pulled.append(condition)
    return replace(plan, keys=tuple(keys)), pulled
