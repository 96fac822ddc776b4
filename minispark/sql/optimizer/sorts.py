"""Drops the sorts whose order nothing can see, and moves limits next to the sorts that they cut."""

from __future__ import annotations

from ..expressions.typed import AggregateCall
from ..logical import nodes
from ..logical.nodes import Plan


def drop_sorts(plan: Plan, is_seen: bool = True) -> Plan:
    """`is_seen` says whether the order of the plan's rows matters to what reads them."""
    match plan:
        case nodes.Sort() if not is_seen:
            return drop_sorts(plan.child, False)
        case nodes.Aggregate():
            is_seen = any(isinstance(c, AggregateCall) and c.sees_order for _, c in plan.calls)
        case nodes.Join():
            is_seen = False
        case (
            nodes.Limit() | nodes.Number() | nodes.Window() | nodes.MapTables() | nodes.CallPython()
        ):
            is_seen = True
    return plan.with_children(drop_sorts(child, is_seen) for child in plan.children)


def push_limits(plan: Plan) -> Plan:
    if isinstance(plan, nodes.Limit) and isinstance(plan.child, nodes.Project):
        return plan.child.with_children([push_limits(plan.with_children(plan.child.children))])
    return plan.with_children(map(push_limits, plan.children))
