"""Passes the keys of a join's small side to the other side, to drop its rows early.

The planner does this, once it has run the small side and knows that it is small.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..expressions import build as b
from ..expressions.typed import Expr, Op
from ..logical import nodes
from ..logical.conditions import sides_of_equality
from ..logical.nodes import Plan

Restriction = Callable[[Plan, Sequence[Expr], bool], Plan]
"""Takes a plan, the keys as they read there, and whether a join or an aggregate lies above it."""

_SUPPLYING_SIDES = {"inner": (0, 1), "right": (1,), "full": ()}


def restricted(
    plan: Plan, keys: Sequence[Expr], restrict: Restriction, is_deep: bool = False
) -> Plan:
    """Apply `restrict` at the lowest places that have the keys."""
    used = frozenset[int]().union(*(key.references for key in keys))
    match plan:
        case nodes.Project():
            below = [key.substituted(plan.computed) for key in keys]
            if not any(key.may_fail for key in below):
                return plan.with_children([restricted(plan.child, below, restrict, is_deep)])
        case nodes.Filter() if not isinstance(plan.child, nodes.Leaf):
            return plan.with_children([restricted(plan.child, keys, restrict, is_deep)])
        case nodes.Aggregate() if used <= (own := {c.id: v for c, v in plan.keys}).keys():
            below = [key.substituted(own) for key in keys]
            return plan.with_children([restricted(plan.child, below, restrict, True)])
        case nodes.Join():
            sides = list(plan.children)
            for at in _SUPPLYING_SIDES.get(plan.kind, (0,)):
                if used <= sides[at].ids:
                    sides[at] = restricted(sides[at], keys, restrict, True)
                    return plan.with_children(sides)
    return restrict(plan, keys, is_deep)


def plain_equalities(
    join: nodes.Join, keys: Sequence[tuple[Expr, Expr]]
) -> list[tuple[Expr, Expr]]:
    """Keep the pairs that a null never matches, and whose computing cannot fail."""
    written = [
        sides_of_equality(part)
        for part in b.split(join.condition)
        if isinstance(part, Op) and part.template == b.EQUAL and not part.may_fail
    ]
    return [pair for pair in keys if pair in written or pair[::-1] in written]
